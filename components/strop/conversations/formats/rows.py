"""A file's rows as records."""

from collections.abc import Iterator
from pathlib import Path

from strop.conversations.formats import columns
from strop.conversations.formats.entry import SetAside
from strop.conversations.formats.files import Unreadable
from strop.conversations.formats.layout import Layout as Layout
from strop.conversations.formats.messages import as_messages
from strop.conversations.formats.reading import read_outputs as read_outputs
from strop.conversations.formats.reading import read_records as read_records
from strop.conversations.formats.reading import scan_entries
from strop.conversations.records import Record

OTHER_NAMES = {"question": "prompt", "messages": "prompt"} | {
    other: ours for ours in ("output", "group") for other in columns.OTHER_NAMES[ours]
}
chat_messages = as_messages


def scan_records(path: Path, layout: Layout) -> Iterator[tuple[int, list[Record] | Unreadable]]:
    for found in scan_entries([path], layout):
        if isinstance(found, SetAside):
            row = found.source.rpartition(":")[2]
            yield int(row) if row.isdecimal() else 0, Unreadable(found.reason)
        else:
            yield (
                found.place.row,
                [r for request in found.requests() if request.answers for r in request.records()],
            )
