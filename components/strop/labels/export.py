"""Winners as files for TRL's SFT and DPO trainers, in its conversational format."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from strop.conversations import Prompt
from strop.errors import InputError
from strop.labels.extraction import extract
from strop.labels.winners import preferred_outputs
from strop.store import Row, Store

LABELLED = """select p.text, p.messages, p.split, c.text as chosen, r.text as rejected, origin
              from unnest(%s::bigint[], %s::bigint[], %s::text[]) as given (chosen, rejected, origin)
              join outputs c on c.id = chosen join outputs r on r.id = rejected
              join prompts p on p.id = c.prompt_id order by p.id, c.id, r.id"""


def export_winners(
    store: Store, folder: Path, picks: Sequence[Row] = (), test: bool = False
) -> dict[str, int]:
    """Write sft.jsonl and dpo.jsonl. `picks` are sharpening's winners, used for prompts that have no labels."""
    best = preferred_outputs(store)
    labelled = {winner.prompt.text for winner in best}
    picked = [row for row in picks if row["text"] not in labelled]
    examples = [
        {
            "text": w.prompt.text,
            "messages": w.prompt.messages,
            "split": w.split,
            "chosen": w.text,
            "origin": w.origin,
        }
        for w in best
    ]
    tables = {"sft": examples + picked, "dpo": _labelled_pairs(store) + picked}
    kept = {name: [row for row in rows if test or row["split"] != "test"] for name, rows in tables.items()}
    held_out = len(tables["sft"]) - len(kept["sft"])
    if not kept["sft"]:
        remedy = (
            "All are test prompts; add --include-test."
            if held_out
            else "Run `strop import` or `strop sharpen`."
        )
        raise InputError(f"The goal {store.settings.goal} has no winners to export. {remedy}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, rows in kept.items():
            path = folder / f"{name}.jsonl"
            path.touch(0o600)
            with path.open("w", encoding="utf-8") as file:
                file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in _trl(name, rows))
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    return {name: len(rows) for name, rows in kept.items()} | {"held_out": held_out}


def _labelled_pairs(store: Store) -> list[Row]:
    pairs = extract(store).pairs().winner_first()
    return store.query(LABELLED, [pairs[name].tolist() for name in ("first", "second", "origin")])


def _trl(kind: str, rows: list[Row]) -> Iterator[dict[str, Any]]:
    columns = {"completion": "chosen"} if kind == "sft" else {"chosen": "chosen", "rejected": "rejected"}
    for row in rows:
        answers = {name: [{"role": "assistant", "content": row[own]}] for name, own in columns.items()}
        yield {"prompt": Prompt(row["text"], row["messages"]).chat(), **answers, "decided_by": row["origin"]}
