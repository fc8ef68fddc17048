"""Find and read transcripts: Hermes's database, Claude Code logs, OpenAI messages and ShareGPT."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from strop.conversations.formats.files import Scanned, Unreadable, scan_rows
from strop.conversations.formats.hermes import conversations
from strop.conversations.formats.messages import transcript
from strop.conversations.transcript import Transcript
from strop.errors import InputError
from strop.llm import content_text

SUFFIXES = (".db", ".sqlite", ".jsonl", ".ndjson", ".json")
MESSAGE_KEYS = ("messages", "conversations", "conversation")
NAME_KEYS = ("id", "session_id", "conversation_id")
LOGGED_ERROR = re.compile(r"^[\d:, -]*(?:ERROR|CRITICAL) (.+)", re.M)
# A file that shows no conversation in this many rows is something else.
ROWS_TO_TELL = 200


@dataclass(frozen=True)
class SetAside:
    source: str
    reason: str


Read = Iterator[Transcript | SetAside]


def files_in(path: Path) -> list[Path]:
    """The files under a folder that may hold transcripts. A Hermes home's are all in its database."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        return [path]
    if (path / "state.db").is_file():
        return [path / "state.db"]
    try:
        inside = sorted(path.iterdir())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return [
        file
        for each in inside
        if (each.is_file() and each.suffix.lower() in SUFFIXES) or (each.is_dir() and not each.is_symlink())
        if each.name not in (".git", ".venv", "node_modules")
        for file in files_in(each)
    ]


def stamp(path: Path) -> str:
    """Changes when anything that reading this file would see does."""
    companions = [Path(f"{path}-wal"), _error_log(path)] if _is_database(path) else []
    found = [each.stat() for each in (path, *companions) if each.exists()]
    return " ".join(f"{stat.st_size}:{stat.st_mtime_ns}" for stat in found if stat.st_size)


def read(path: Path) -> Read:
    """Each conversation in a file, not yet redacted, or the reason that one was set aside."""
    if _is_database(path):
        return _hermes(path)
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: expected Hermes's state.db, or a .jsonl or .json file.")
    rows, seen = scan_rows(path, MESSAGE_KEYS), []
    for number, row in rows:
        seen.append((number, row))
        if isinstance(row, dict):
            if any(name in row for name in MESSAGE_KEYS):
                return _chats(path, chain(seen, rows))
            if "message" in row and row.get("type") in ("user", "assistant"):
                return _claude_code(path, chain(seen, rows))
            if "role" in row or "from" in row:
                return _one_chat(path, chain(seen, rows))
        if len(seen) == ROWS_TO_TELL:
            break
    if not seen:
        return iter(())
    number, first = seen[0]
    cause = first.reason if isinstance(first, Unreadable) else "it has no `messages` or `conversations`"
    raise InputError(f"{path}, row {number}: {cause}, so this is not a file of transcripts.")


def _chats(path: Path, rows: Scanned) -> Read:
    for number, row in rows:
        source = f"{path}:{number}"
        if isinstance(row, Unreadable):
            yield SetAside(source, row.reason)
            continue
        name = next(
            (row[key] for key in NAME_KEYS if row.get(key) not in (None, "")), f"{path.name}:{number}"
        )
        messages: list[Any] = next((row[key] for key in MESSAGE_KEYS if isinstance(row.get(key), list)), [])
        system = [{"role": "system", "content": row["system"]}] if row.get("system") else []
        yield _made(str(name), source, system + messages)


def _one_chat(path: Path, rows: Scanned) -> Read:
    """A file whose rows are the messages of one conversation."""
    messages: list[Any] = []
    for number, row in rows:
        if isinstance(row, Unreadable):
            yield SetAside(f"{path}:{number}", row.reason)
        else:
            messages.append(row)
    yield _made(path.stem, str(path), messages)


def _claude_code(path: Path, rows: Scanned) -> Read:
    """Each subagent's thread is a transcript of its own, so that its orders are not taken for the user's."""
    threads: dict[str, list[Any]] = defaultdict(list)
    logged: dict[str, list[str]] = defaultdict(list)
    thread_of: dict[str, str] = {}
    for number, row in rows:
        if isinstance(row, Unreadable):
            yield SetAside(f"{path}:{number}", row.reason)
            continue
        name, uuid, message = str(row.get("sessionid") or path.stem), str(row.get("uuid")), row.get("message")
        if row.get("issidechain"):
            name = thread_of[uuid] = thread_of.get(str(row.get("parentuuid")), f"{name}/{uuid[:8]}")
        if row.get("type") not in ("user", "assistant") or not isinstance(message, dict):
            continue
        if row.get("isapierrormessage"):
            logged[name].append(content_text(message.get("content")))
        made_up = row.get("ismeta") or row.get("iscompactsummary")
        threads[name].append(message | {"role": "system" if made_up else row["type"]})
    for name, messages in threads.items():
        yield _made(name, str(path), messages, logged[name])


def _hermes(path: Path) -> Read:
    log = _error_log(path)
    logged: dict[str, list[str]] = defaultdict(list)
    for line in LOGGED_ERROR.findall(log.read_text("utf-8-sig", "replace") if log.is_file() else ""):
        for word in set(re.findall(r"[\w-]+", line[:200])):
            logged[word].append(line.replace(f"[{word}] ", ""))
    for found in conversations(path):
        if found.messages:
            system = [{"role": "system", "content": found.system_prompt}] if found.system_prompt else []
            messages = [message for message in found.messages if message["role"] != "session_meta"]
            yield _made(found.id, str(path), system + messages, logged[found.id])


def _made(
    name: str, source: str, messages: list[Any], logged: list[str] | None = None
) -> Transcript | SetAside:
    try:
        return transcript(name, source, messages, logged or ())
    except ValueError as error:
        return SetAside(source, f"{error}")


def _is_database(path: Path) -> bool:
    return path.suffix.lower() in (".db", ".sqlite")


def _error_log(database: Path) -> Path:
    return database.parent / "logs" / "errors.log"
