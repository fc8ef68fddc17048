"""Transcripts in the store. A file is read again only when it has changed, and only its new ones are added."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from psycopg.types.json import Jsonb
from pydantic import TypeAdapter

from strop.conversations import (
    Failure,
    Finding,
    SetAside,
    Transcript,
    drop_mined,
    read_turns,
    redacted,
    save_transcripts,
    transcripts,
)
from strop.errors import InputError
from strop.llm import redact_values
from strop.mining import signals
from strop.progress import progress
from strop.store import Connection, Row, Store, key, lock

BATCH = 100
COLUMNS = "file_id, id, position, conversation_id, path, content, findings"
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
    conversation: int | None = None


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


def has_read(store: Store, path: Path) -> bool:
    """Whether this goal has mined this file, or any in this folder."""
    ids = [key(store.goal_id, file) for file in transcripts.files_in(path)]
    return bool(store.query("select 1 from transcript_files where id = any(%s) limit 1", [ids]))


def stored(store: Store, files: Sequence[int] | None = None) -> list[Stored]:
    """The transcripts of these files, or of the whole goal, each once."""
    rows = store.query(
        """select t.id, content::text, findings, judgement, failure, read_at, conversation_id, path
           from transcripts t join transcript_files f on f.id = file_id
           where goal_id = %(goal)s and (%(files)s::int8[] is null or f.id = any(%(files)s))
           order by array_position(%(files)s::int8[], f.id), f.id, position""",
        {"goal": store.goal_id, "files": files},
    )
    first: dict[int, Row] = {}
    for row in rows:
        first.setdefault(row["id"], row)
    said = read_turns(store, [(row["conversation_id"], row["path"]) for row in first.values()])
    return [
        Stored(
            row["id"],
            replace(TRANSCRIPT.validate_json(row["content"]), turns=turns),
            FINDINGS.validate_python(row["findings"]),
            None if row["judgement"] is None else FINDINGS.validate_python(row["judgement"]),
            row["failure"] and FAILURE.validate_python(row["failure"]),
            row["read_at"],
            row["conversation_id"],
        )
        for row, turns in zip(first.values(), said, strict=True)
        if turns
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
            sql = "select id, conversation_id from transcripts where file_id = %s"
            known = {row["id"]: row["conversation_id"] for row in connection.execute(sql, [file_id])}
            present: set[int] = set()
            set_aside, new = [], {}
            for position, found in enumerate(transcripts.read(path)):
                if isinstance(found, SetAside):
                    set_aside.append(found)
                    continue
                identifier = key(store.goal_id, found.name, found.turns, found.logged)
                if identifier not in known and identifier not in present:
                    new[file_id, identifier, position] = found
                present.add(identifier)
                if len(new) == BATCH:
                    imported.new += _add(store, connection, new)
                    new = {}
            imported.new += _add(store, connection, new)
            _remove(connection, file_id, {own: known[own] for own in known.keys() - present})
            sql = "update transcript_files set stamp = %s, set_aside = %s where id = %s"
            connection.execute(sql, [stamp, Jsonb(SET_ASIDE.dump_python(set_aside)), file_id])
    imported.files.append(file_id)
    imported.set_aside += set_aside


def _add(store: Store, connection: Connection, found: Mapping[tuple[int, int, int], Transcript]) -> int:
    """By file, id and position. Returns how many were stored, which leaves out any that were once deleted."""
    clean = list(map(redacted, found.values()))
    rows = [
        (*place, *kept, *_columns(transcript))
        for place, transcript, kept in zip(
            found, clean, save_transcripts(store, connection, clean), strict=True
        )
        if kept
    ]
    connection.cursor().executemany(
        f"""insert into transcripts ({COLUMNS}) values (%s, %s, %s, %s, %s::int4[], %s::json, %s::jsonb)
            on conflict (file_id, id) do update
            set (conversation_id, path, content, findings)
                = (excluded.conversation_id, excluded.path, excluded.content, excluded.findings)""",
        rows,
    )
    return len(rows)


def _remove(connection: Connection, file_id: int, conversations: Mapping[int, int]) -> None:
    """Transcripts that the file no longer has, each with its conversation unless that has only grown."""
    sql = "delete from transcripts where file_id = %s and id = any(%s)"
    connection.execute(sql, [file_id, list(conversations)])
    sql = """select own from unnest(%s::int8[]) own
             where not exists (select from transcripts where conversation_id = own)"""
    drop_mined(connection, [row["own"] for row in connection.execute(sql, [list(conversations.values())])])


def _columns(transcript: Transcript) -> tuple[str, str]:
    findings = FINDINGS.dump_json(tuple(signals.findings(transcript)))
    return TRANSCRIPT.dump_json(replace(transcript, turns=())).decode(), findings.decode()


def from_format_1(store: Store, connection: Connection) -> None:
    """Each transcript held its own turns. They are redacted again, since today's rules know more."""
    sql = """select t.*, content::text as written, goals.name as goal from transcripts t
             join transcript_files f on f.id = file_id join goals on goals.id = goal_id
             where conversation_id is null order by file_id, position"""
    with connection.cursor("transcripts") as rows:
        for row in rows.execute(sql):
            found = {(row["file_id"], row["id"], row["position"]): TRANSCRIPT.validate_json(row["written"])}
            _add(store.changed(goal=row["goal"]), connection, found)
            judged = [
                None if row[k] is None else Jsonb(redact_values(row[k])) for k in ("judgement", "failure")
            ]
            sql = "update transcripts set judgement = %s, failure = %s where file_id = %s and id = %s"
            connection.execute(sql, [*judged, row["file_id"], row["id"]])
