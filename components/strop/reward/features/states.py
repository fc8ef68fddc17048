"""Run a causal LM over prompts and outputs, and pool its hidden states.

A prompt is read once for all its outputs. Several prompts share one unpadded sequence, and an
attention mask keeps each output from seeing anything but its own prompt.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from strop.llm import Checkpoint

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
        self, checkpoint: Checkpoint, layers: Sequence[int], prompt_tokens: int, output_tokens: int
    ) -> None:
        self.tokenizer = checkpoint.tokenizer()
        self.model = checkpoint.backbone()
        self.model.layers = self.model.layers[: max(layers)]
        self.model.norm = torch.nn.Identity()
        self.layers, self.prompt_tokens, self.output_tokens = layers, prompt_tokens, output_tokens
        # Attention is quadratic in the packed length, which a CPU feels long before a GPU does.
        self.pack_tokens = 4096 if self.model.device.type == "cuda" else 448

        turns = [("system", ""), ("user", "\0"), ("assistant", "\0")]
        frame = self.tokenizer.apply_chat_template(
            [{"role": role, "content": text} for role, text in turns], tokenize=False
        )
        self.opening, self.middle, closing = (
            self.tokenizer.encode(part, add_special_tokens=False) for part in frame.split("\0")
        )
        self.closing = closing + self._tokens(CUE)

    def read(self, examples: Sequence[tuple[str, str]]) -> np.ndarray:
        """States for each (prompt, output), shaped (example, layer, pool, width)."""
        shape = (len(examples), len(self.layers), len(POOLS), self.model.config.hidden_size)
        pooled = np.empty(shape, dtype=np.float32)
        for pack in self._packs(examples):
            for index, states in self._read_pack(pack):
                pooled[index] = states
        return pooled

    def _tokens(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)

    def _prompt(self, text: str) -> list[int]:
        earlier, marker, question = text.rpartition(QUESTION_MARKER)
        kept = ends(self._tokens(marker + question), self.prompt_tokens)
        room = self.prompt_tokens - len(kept)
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
        size = sum(map(len, pack))
        visible = torch.zeros(size, size, dtype=torch.bool)
        tokens: list[int] = []
        positions: list[int] = []
        spans = {}
        for branches in pack:
            first, last = len(tokens), len(tokens) + len(branches.prompt)
            visible[first : first + len(branches), first:last] = True
            tokens += branches.prompt
            positions += range(len(branches.prompt))
            for index, output in branches.outputs.items():
                start, stop = spans[index] = len(tokens), len(tokens) + len(output)
                visible[start:stop, start:stop] = True
                tokens += output
                positions += range(len(branches.prompt), len(branches.prompt) + len(output))

        device = self.model.device
        hidden = self.model(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=torch.tensor([positions], device=device),
            attention_mask=visible.tril()[None, None].to(device),
            output_hidden_states=True,
            use_cache=False,
        ).hidden_states
        # Unit length per token, so that the few tokens with huge activations do not own the mean.
        states = torch.nn.functional.normalize(torch.cat([hidden[n] for n in self.layers]).float(), dim=-1)
        pooled = []
        for index, (start, stop) in spans.items():
            end = stop - len(self.closing)
            pools = [states[:, start : end + 1].mean(1), states[:, end], states[:, stop - 1]]
            pooled.append((index, torch.stack(pools, 1).cpu().numpy()))
        return pooled
