"""Run a causal LM over prompts and outputs, and pool its hidden states.

A prompt is read once for all its outputs, and several prompts share one unpadded sequence. A model that cannot
keep packed texts apart reads them one at a time.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from jinja2 import TemplateError

from strop.errors import InputError
from strop.llm import Branch, Checkpoint, Int8Llama, device, packable, rotated, undated, visible
from strop.reward.features import passages
from strop.settings.reward import Precision

QUESTION_MARKER = "\n\nUser: "
CUE = "Verdict: the answer above is"
POOLS = ("mean", "end", "cue")


@dataclass(frozen=True)
class Branches:
    """One prompt's tokens, and those of its outputs by their position in the caller's list."""

    prompt: list[int]
    outputs: dict[int, list[int]]

    def __len__(self) -> int:
        return len(self.prompt) + sum(map(len, self.outputs.values()))


def ends(tokens: list[int], limit: int) -> list[int]:
    """Keep the start and the end of a text that is too long."""
    if len(tokens) <= limit:
        return tokens
    tail = limit // 3
    return tokens[: limit - tail] + tokens[len(tokens) - tail :]


class StateReader:
    def __init__(
        self,
        checkpoint: Checkpoint,
        layers: Sequence[int],
        prompt_tokens: int,
        output_tokens: int,
        precision: Precision | None,
    ) -> None:
        """Without a precision, it reads as reward models of the first format were trained."""
        self.tokenizer = checkpoint.tokenizer()
        self.opening, self.middle, closing = (
            self.tokenizer.encode(part, add_special_tokens=False) for part in self._frame()
        )
        self.closing = closing + self._tokens(CUE)
        self.model = checkpoint.backbone(precision, max(layers))
        self.layers, self.prompt_tokens, self.output_tokens = layers, prompt_tokens, output_tokens
        self.searches = precision is not None
        if not hasattr(self.model, "layers"):
            raise InputError(
                f"A {self.model.config.model_type} model cannot be the reader: its layers are not where a text-only "
                "chat model's are. Choose another features.reader.model."
            )
        self.own_layers = isinstance(self.model, Int8Llama)
        # The last layer's states are wanted as they are, like the others'.
        for name in ("norm", "embedding_norm"):
            setattr(self.model, name, torch.nn.Identity())
        self.packs = packable(self.model.config)
        # Under a mask, attention is quadratic in the packed length, which a CPU feels long before a GPU does.
        self.pack_tokens = 0 if not self.packs else 448 if device() == "cpu" else 4096

    def read(self, examples: Sequence[tuple[str, str]]) -> np.ndarray:
        """States for each (prompt, output), shaped (example, layer, pool, width)."""
        shape = (len(examples), len(self.layers), len(POOLS), self.model.config.hidden_size)
        pooled = np.empty(shape, dtype=np.float32)
        for pack in self._packs(examples):
            for index, states in self._read_pack(pack):
                pooled[index] = states
        return pooled

    def _frame(self) -> list[str]:
        """What the chat template puts before, between and after a prompt and an output."""
        turns = [
            {"role": "system", "content": ""},
            *({"role": r, "content": "\0"} for r in ("user", "assistant")),
        ]
        for start in (0, 1):
            # Some templates refuse a system turn.
            with suppress(TemplateError, ValueError):
                return undated(self.tokenizer, turns[start:]).split("\0")
        raise InputError("The reader has no chat template that takes a user's turn. Choose a chat model.")

    def _tokens(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)

    def _prompt(self, text: str) -> list[int]:
        earlier, marker, question = text.rpartition(QUESTION_MARKER)
        kept = ends(self._tokens(marker + question), self.prompt_tokens)
        room = self.prompt_tokens - len(kept)
        if room and self.searches and (told := passages.context(text)).given and len(earlier) > 8 * room:
            # The passages that bear on the question, and then a little of what was said just before it.
            nearest = np.argsort(-told.answering, kind="stable")[: room // 8]
            before = self._tokens(earlier[-8 * room :])[-(room // 4 + 1) :]
            found = self._tokens("\n".join(told.passages[i] for i in nearest))
            return self.opening + found[: room - len(before)] + before + kept + self.middle
        context = self._tokens(earlier)[-room:] if room else []
        return self.opening + context + kept + self.middle

    def _packs(self, examples: Sequence[tuple[str, str]]) -> Iterator[list[Branches]]:
        by_prompt: dict[str, list[int]] = defaultdict(list)
        for index, (prompt, _) in enumerate(examples):
            by_prompt[prompt].append(index)
        pack: list[Branches] = []
        for prompt, indexes in by_prompt.items():
            branches = Branches(self._prompt(prompt), {})
            for index in indexes:
                output = ends(self._tokens(examples[index][1]), self.output_tokens) + self.closing
                if branches.outputs and len(branches) + len(output) > 2 * self.pack_tokens:
                    yield [branches]
                    branches = Branches(branches.prompt, {})
                branches.outputs[index] = output
            if pack and sum(map(len, pack)) + len(branches) > self.pack_tokens:
                yield pack
                pack = []
            pack.append(branches)
        if pack:
            yield pack

    @torch.inference_mode()
    def _read_pack(self, pack: list[Branches]) -> list[tuple[int, np.ndarray]]:
        tokens: list[int] = []
        positions: list[int] = []
        layout, spans = [], {}
        for branches in pack:
            trunk = slice(len(tokens), len(tokens) + len(branches.prompt))
            layout.append(Branch(slice(0), trunk))
            tokens += branches.prompt
            positions += range(len(branches.prompt))
            for index, output in branches.outputs.items():
                spans[index] = len(tokens), len(tokens) + len(output)
                layout.append(Branch(trunk, slice(*spans[index])))
                tokens += output
                positions += range(len(branches.prompt), len(branches.prompt) + len(output))

        ids, places = (torch.tensor(row, device=device()) for row in (tokens, positions))
        if self.own_layers:
            hidden = self.model(ids, places, layout, self.layers)
        else:
            every = self.model(
                input_ids=ids[None],
                position_ids=places[None],
                attention_mask=visible(layout).to(device()) if self.packs else None,
                output_hidden_states=True,
                use_cache=False,
            ).hidden_states
            hidden = torch.cat([every[n] for n in self.layers]).float()
        # Unit length per token, so that the few tokens with huge activations do not own the mean.
        states = torch.nn.functional.normalize(hidden, dim=-1)
        pooled = []
        for index, (start, stop) in spans.items():
            end = stop - len(self.closing)
            pools = [states[:, start : end + 1].mean(1), states[:, end], states[:, stop - 1]]
            found = torch.stack(pools, 1)
            if self.own_layers:
                found = rotated(found.flatten(0, 1), back=True).view(found.shape)
            pooled.append((index, found.cpu().numpy()))
        return pooled
