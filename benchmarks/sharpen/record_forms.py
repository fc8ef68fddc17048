"""Record the answers that `forms` lacks: `python -m benchmarks.sharpen.record_forms`.

Every token is held to the request's schema by llguidance, as it is on vLLM, so no answer wins by being valid JSON.
"""

import gzip
import json
from dataclasses import replace
from typing import Any

import llguidance.hf
import llguidance.torch
import numpy as np
import torch
from llguidance import LLMatcher

from benchmarks.sharpen import forms
from benchmarks.sharpen.recording import CHAT
from strop.llm import Request, chat_model, complete_all
from strop.llm.local.backend import _loaded
from strop.llm.local.decoding import Generation
from strop.settings.chat import ChatSettings

NOTES_AT_ONCE = 15
SPACING: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def hold_to_schema(name: str, current: dict[str, Any]) -> None:
    """From now on, the model in this process writes only what fits `current["schema"]`."""
    tokenizer, decoder = _loaded(name)
    vocabulary = llguidance.hf.from_tokenizer(tokenizer)
    matchers: dict[Generation, LLMatcher] = {}

    def mask(_: Any, __: Any, logits: torch.Tensor) -> torch.Tensor:
        allowed = llguidance.torch.allocate_token_bitmask(len(logits), vocabulary.vocab_size)
        for i, row in enumerate(decoder.running):
            if row.tokens:
                matchers[row].consume_token(row.tokens[-1])
            else:
                matchers[row] = LLMatcher(
                    vocabulary, LLMatcher.grammar_from_json_schema(current["schema"], SPACING)
                )
            llguidance.torch.fill_next_token_bitmask(matchers[row], allowed, i)
        bits = np.unpackbits(allowed.numpy().view(np.uint8), axis=1, bitorder="little").view(bool)
        return logits.masked_fill_(torch.from_numpy(~bits), -torch.inf)

    decoder.model.lm_head.register_forward_hook(mask)


def share_twins(name: str) -> None:
    """Samples that have been the same so far go through the model once. Most of a form is."""
    _, decoder = _loaded(name)
    forward = decoder._forward

    def once(rows: list[Generation], tokens: list[list[int]]) -> torch.Tensor:
        places: dict[Any, int] = {}
        twins = [
            places.setdefault((*row.cells, -1, *new), len(places))
            for row, new in zip(rows, tokens, strict=True)
        ]
        firsts = [twins.index(place) for place in range(len(places))]
        states = forward([rows[i] for i in firsts], [tokens[i] for i in firsts])
        for row, twin in zip(rows, twins, strict=True):
            row.cells = rows[firsts[twin]].cells
        return states[twins]

    decoder._forward = once  # type: ignore[method-assign]


def main() -> None:
    settings = ChatSettings.model_validate(CHAT | {"yield_seconds": 0})
    current: dict[str, Any] = {}
    hold_to_schema(settings.model, current)
    share_twins(settings.model)
    model, replies = chat_model(settings), forms.recorded() if forms.RECORDING.exists() else {}
    for name, tasks in forms.splits().items():
        answers = forms.SPLITS[name][1]
        for kind in range(len(forms.KINDS)):
            alike = [task for task in tasks[kind :: len(forms.KINDS)] if task.text not in replies]
            for start in range(0, len(alike), NOTES_AT_ONCE):
                batch = alike[start : start + NOTES_AT_ONCE]
                current["schema"] = json.dumps(batch[0].options["response_format"]["json_schema"]["schema"])
                found = complete_all(
                    model, [Request(t.messages, sample=n) for t in batch for n in range(answers)]
                )
                for i, task in enumerate(batch):
                    own = found[i * answers : (i + 1) * answers]
                    replies[task.text] = [replace(reply, seconds=0, logprob=None) for reply in own]
                content = forms.REPLIES.dump_json(replies, exclude_defaults=True)
                forms.RECORDING.write_bytes(gzip.compress(content, mtime=0))
                print(f"{len(replies)} notes are recorded.", flush=True)


if __name__ == "__main__":
    main()
