"""Transcripts in the store. A file is read again only when it has changed, and only its new ones are added."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from psycopg.types.json import Jsonb
from pydantic import TypeAdapter

from strop.conversations import Failure, Finding, SetAside, Transcript, redacted, transcripts
from strop.errors import InputError
from strop.mining import signals
from strop.progress import progress
from strop.store import Row, Store, key, lock

COLUMNS = "file_id, id, position, prompt_key, content, findings"
TRANSCRIPT = TypeAdapter(Transcript)
FINDINGS = TypeAdapter(tuple[Finding, ...])
FAILURE = TypeAdapter(Failure)
SET_ASIDE = TypeAdapter(list[SetAside])


@dataclass(frozen=True)
class Stored:
    id: int
    transcript: Transcript
    findings: tuple[Finding, ...]
    judgement: tuple[Finding, ...] | None
    """None until a judge has read it; empty if the judge found nothing wrong."""
    failure: Failure | None
    read_at: datetime


@dataclass
class Archived:
    files: list[int] = field(default_factory=list)
    new: int = 0
    set_aside: list[SetAside] = field(default_factory=list)


def import_paths(store: Store, paths: Sequence[Path]) -> Archived:
    """A named file that holds no transcripts is an error. One met in a folder is set aside."""
    imported = Archived()
    files = list(dict.fromkeys(file for path in paths for file in transcripts.files_in(path)))
    for file in progress(files, "Reading transcripts"):
        try:
            _import_file(store, file, imported)
        except InputError as error:
            if file in paths:
                raise
            imported.set_aside.append(SetAside(str(file), str(error).removeprefix(str(file)).strip(",:. ")))
    return imported


def stored(store: Store, files: Sequence[int] | None = None) -> list[Stored]:
    """The transcripts of these files, or of the whole goal, each once."""
    rows = store.query(
        """select t.id, content::text, findings, judgement, failure, read_at
           from transcripts t join transcript_files f on f.id = file_id
           where goal_id = %(goal)s and (%(files)s::int8[] is null or f.id = any(%(files)s))
           order by array_position(%(files)s::int8[], f.id), f.id, position""",
        {"goal": store.goal_id, "files": files},
    )
    first: dict[int, Row] = {}
    for row in rows:
        first.setdefault(row["id"], row)
    return [
        Stored(
            row["id"],
            TRANSCRIPT.validate_json(row["content"]),
            FINDINGS.validate_python(row["findings"]),
            None if row["judgement"] is None else FINDINGS.validate_python(row["judgement"]),
            row["failure"] and FAILURE.validate_python(row["failure"]),
            row["read_at"],
        )
        for row in first.values()
    ]


def save_judgement(store: Store, transcript_id: int, judgement: tuple[Finding, ...]) -> None:
    sql = "update transcripts set judgement = %s where id = %s"
    store.query(sql, [Jsonb(FINDINGS.dump_python(judgement)), transcript_id])


def save_failures(store: Store, failures: dict[int, Failure | None]) -> None:
    rows = [(failure and Jsonb(FAILURE.dump_python(failure)), id_) for id_, failure in failures.items()]
    with store.transaction() as connection:
        connection.cursor().executemany("update transcripts set failure = %s where id = %s", rows)


def _import_file(store: Store, path: Path, imported: Archived) -> None:
    file_id, stamp = key(store.goal_id, path), transcripts.stamp(path)
    with store.transaction() as connection:
        lock(connection, f"transcripts {file_id}")
        last = connection.execute("select * from transcript_files where id = %s", [file_id]).fetchone()
        if last and last["stamp"] == stamp:
            set_aside = SET_ASIDE.validate_python(last["set_aside"])
        else:
            store.add_goal(connection)
            sql = "insert into transcript_files values (%s, %s, '', '[]') on conflict do nothing"
            connection.execute(sql, [file_id, store.goal_id])
            known = {
                r["id"]
                for r in connection.execute("select id from transcripts where file_id = %s", [file_id])
            }
            present: set[int] = set()
            set_aside = []
            with connection.cursor().copy(f"copy transcripts ({COLUMNS}) from stdin") as copy:
                for position, found in enumerate(transcripts.read(path)):
                    if isinstance(found, SetAside):
                        set_aside.append(found)
                        continue
                    identifier = key(store.goal_id, found.name, found.turns, found.logged)
                    if identifier not in known and identifier not in present:
                        copy.write_row((file_id, identifier, position, *_columns(redacted(found))))
                    present.add(identifier)
            sql = "delete from transcripts where file_id = %s and id = any(%s)"
            connection.execute(sql, [file_id, list(known - present)])
            sql = "update transcript_files set stamp = %s, set_aside = %s where id = %s"
            connection.execute(sql, [stamp, Jsonb(SET_ASIDE.dump_python(set_aside)), file_id])
            imported.new += len(present - known)
    imported.files.append(file_id)
    imported.set_aside += set_aside


def _columns(transcript: Transcript) -> tuple[object, ...]:
    findings = FINDINGS.dump_json(tuple(signals.findings(transcript)))
    return key(transcript.task), TRANSCRIPT.dump_json(transcript).decode(), findings.decode()
