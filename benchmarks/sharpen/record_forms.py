"""Record the answers that `forms` lacks: `python -m benchmarks.sharpen.record_forms`.

Every token is held to the request's schema by llguidance, as a server would hold it, so no answer wins by being JSON.
"""

import gzip
from dataclasses import dataclass, field, replace
from typing import Any

import llguidance.hf
import llguidance.torch
import numpy as np
import torch
from llguidance import LLMatcher

from benchmarks.sharpen import forms
from benchmarks.sharpen.recording import CHAT
from strop.llm import Reply, Request, chat_model, complete_all
from strop.llm.local.backend import _loaded
from strop.llm.local.decoding import Generation
from strop.settings.chat import ChatSettings
from strop.sharpen import CallerTask

NOTES_AT_ONCE = 15
SPACING: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


@dataclass
class Recorder:
    """The model in this process, with its forward pass taken over."""

    settings: ChatSettings
    grammar: str = ""
    matchers: dict[Generation, LLMatcher] = field(default_factory=dict)

    def __post_init__(self) -> None:
        tokenizer, self.decoder = _loaded(self.settings.model)
        self.vocabulary, self.forward = llguidance.hf.from_tokenizer(tokenizer), self.decoder._forward
        self.decoder._forward = self._held  # type: ignore[method-assign]

    def answers(self, tasks: list[CallerTask], count: int) -> dict[str, list[Reply]]:
        """The tasks share a schema."""
        schema = tasks[0].options["response_format"]["json_schema"]["schema"]
        self.grammar, self.matchers = LLMatcher.grammar_from_json_schema(schema, SPACING), {}
        requests = [Request(task.messages, sample=n) for task in tasks for n in range(count)]
        found = [
            replace(r, seconds=0, logprob=None) for r in complete_all(chat_model(self.settings), requests)
        ]
        return {task.text: found[i * count : (i + 1) * count] for i, task in enumerate(tasks)}

    def _held(self, rows: list[Generation], tokens: list[list[int]]) -> torch.Tensor:
        if rows is not self.decoder.running:
            return self.forward(rows, tokens)
        allowed = llguidance.torch.allocate_token_bitmask(len(rows), self.vocabulary.vocab_size)
        for i, row in enumerate(rows):
            if row.tokens:
                self.matchers[row].consume_token(row.tokens[-1])
            else:
                self.matchers[row] = LLMatcher(self.vocabulary, self.grammar)
            llguidance.torch.fill_next_token_bitmask(self.matchers[row], allowed, i)
        bits = np.unpackbits(allowed.numpy().view(np.uint8), axis=1, bitorder="little").view(bool)
        return self._once(rows, tokens).masked_fill_(torch.from_numpy(~bits), -torch.inf)

    def _once(self, rows: list[Generation], tokens: list[list[int]]) -> torch.Tensor:
        """Samples that have been the same so far go through the model once. Most of a form is the same."""
        places: dict[tuple[int, ...], int] = {}
        twins = [
            places.setdefault((*row.cells, *new), len(places)) for row, new in zip(rows, tokens, strict=True)
        ]
        firsts = [twins.index(place) for place in range(len(places))]
        logits = self.forward([rows[i] for i in firsts], [tokens[i] for i in firsts])
        for row, twin in zip(rows, twins, strict=True):
            row.cells = rows[firsts[twin]].cells
        return logits[twins]


def main() -> None:
    recorder = Recorder(ChatSettings.model_validate(CHAT | {"yield_seconds": 0}))
    replies = forms.recorded() if forms.RECORDING.exists() else {}
    for name, tasks in forms.splits().items():
        for kind in range(len(forms.KINDS)):
            alike = [task for task in tasks[kind :: len(forms.KINDS)] if task.text not in replies]
            for start in range(0, len(alike), NOTES_AT_ONCE):
                replies |= recorder.answers(alike[start : start + NOTES_AT_ONCE], forms.SPLITS[name][1])
                content = forms.REPLIES.dump_json(replies, exclude_defaults=True)
                forms.RECORDING.write_bytes(gzip.compress(content, mtime=0))
                print(f"{len(replies)} notes are recorded.", flush=True)


if __name__ == "__main__":
    main()
