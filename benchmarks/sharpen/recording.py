"""The small model's replies, recorded once and kept beside this file, so that a rerun generates nothing."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.workspace import cached_store
from strop.store import Store

RECORDING = Path(__file__).with_name("replies.tsv.gz")
CHAT = {
    "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "max_tokens": 48,
    "temperature": 0.8,
    "concurrency": 128,
}
COLUMNS = "key, prompt_key, reply"


@contextmanager
def recorded_store(name: str) -> Iterator[Store]:
    """A store that replays the recording, and adds to it whatever else was asked."""
    with cached_store(name) as store:
        with store.transaction() as connection:
            connection.execute(
                "create temporary table recording (like replies including defaults) on commit drop"
            )
            with connection.cursor().copy(f"copy recording ({COLUMNS}) from stdin") as copy:
                copy.write(gzip.decompress(RECORDING.read_bytes()) if RECORDING.exists() else b"")
            connection.execute("insert into replies select * from recording on conflict do nothing")
        try:
            yield store.changed(chat=CHAT | {"yield_seconds": 0}, features={"preset": "fast"})
        finally:
            everything = f"copy (select {COLUMNS} from replies order by prompt_key, key) to stdout"
            with store.transaction() as connection, connection.cursor().copy(everything) as copy:
                RECORDING.write_bytes(gzip.compress(b"".join(copy), mtime=0))
