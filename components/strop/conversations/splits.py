"""Splits are by group, stored when first seen, and never move."""

import unicodedata
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

from strop.conversations.records import Prompt, Split
from strop.store import Connection, Store, key, lock

SHARES = (0.65, 0.15)


class Placement(NamedTuple):
    group_id: int
    split: Split


def prompt_key(text: str) -> int:
    """The same for prompts that differ only in letter case and spacing."""
    return key("prompt", " ".join(unicodedata.normalize("NFKC", text).casefold().split()))


def split_of(group_id: int, shares: tuple[float, float] = SHARES) -> Split:
    """Where a new group goes, given the shares of train and validation."""
    position = group_id % 10_000 / 10_000
    return "train" if position < shares[0] else "validation" if position < sum(shares) else "test"


def count_untestable(store: Store, texts: set[str]) -> int:
    """How many of these prompts are in a training or validation split."""
    sql = "select count(*) from splits where key = any(%b::bigint[]) and split <> 'test'"
    return store.query(sql, [[prompt_key(text) for text in texts]])[0]["count"]


def place(
    store: Store,
    prompts: Sequence[Prompt],
    shares: tuple[float, float] = SHARES,
    connection: Connection | None = None,
) -> list[Placement | None]:
    """Each prompt's group and split; None where its text is in one split and its group in another."""
    keys = [
        (key("group", p.group), prompt_key(p.text)) if p.group else (prompt_key(p.text),) for p in prompts
    ]
    with nullcontext(connection) if connection else store.transaction() as connection:
        lock(connection, "splits")
        wanted = list({k for own in keys for k in own})
        stored = connection.execute(
            "select s.* from unnest(%b::bigint[]) k, lateral (select * from splits where key = k limit 1) s",
            [wanted],
            binary=True,
        )
        known = {row["key"]: Placement(row["group_id"], row["split"]) for row in stored}
        new: dict[int, Placement] = {}
        placements: list[Placement | None] = []
        for own in keys:
            found = [known[k] for k in own if k in known]
            if found and found[0].split != found[-1].split:
                placements.append(None)
                continue
            placement = found[-1] if found else Placement(own[0], split_of(own[0], shares))
            for k in own:
                if k not in known:
                    known[k] = new[k] = placement
            placements.append(placement)
        if new:
            with connection.cursor().copy("copy splits from stdin") as copy:
                for k, placement in new.items():
                    copy.write_row((k, *placement))
    return placements
