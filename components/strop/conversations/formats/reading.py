"""The one way into a file of logs, ratings or prompts. Its format is recognised from its rows."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from strop.conversations.formats import columns, hermes
from strop.conversations.formats.annotations import ARGILLA, LABEL_STUDIO
from strop.conversations.formats.cells import decoded
from strop.conversations.formats.chatgpt import CHATGPT
from strop.conversations.formats.claude_code import CLAUDE_CODE
from strop.conversations.formats.codex import CODEX
from strop.conversations.formats.entry import Entry, Place, Read, SetAside
from strop.conversations.formats.files import SUFFIXES, Watch, column_name, kind_of, scan_rows, unwatched
from strop.conversations.formats.langfuse import LANGFUSE
from strop.conversations.formats.layout import Layout, root
from strop.conversations.formats.litellm import LITELLM, REQUESTS
from strop.conversations.formats.message_rows import MESSAGE_ROWS
from strop.conversations.formats.open_webui import CHATS, FEEDBACK, database_rows, is_open_webui
from strop.conversations.formats.source import Findings, Format, Need, Rows, Source, Unrecognised
from strop.conversations.formats.tables import TABLES
from strop.conversations.formats.telemetry import TELEMETRY
from strop.conversations.records import Record
from strop.errors import InputError

# The first that recognises a row reads the file.
FORMATS = (
    *(FEEDBACK, CHATS, CHATGPT, LITELLM, TELEMETRY, LANGFUSE, CLAUDE_CODE, CODEX, hermes.HERMES),
    *(LABEL_STUDIO, ARGILLA, REQUESTS, MESSAGE_ROWS, *TABLES),
)
TEXT_COLUMNS = frozenset(("prompt", "output", "output_a", "chosen", "candidates"))
DATABASES = (".db", ".sqlite")
# In these a cell holds an object as its JSON, and these fields of the formats are objects.
FLAT = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet")
NESTED = frozenset(
    (
        "messages",
        "mapping",
        "message",
        "attachment",
        "payload",
        "resourcespans",
        "data",
        "annotations",
        "observations",
    )
)
# A file that shows no format in this many rows is read as a table, which says what it lacks.
ROWS_TO_TELL = 200
MAX_UNPACKED = 20 * 2**30


def read_entries(path: Path, layout: Layout | None = None, need: Need = "prompts") -> Iterator[Entry]:
    """Every entry of a file or folder. A table's bad row stops it, and a log's is passed over."""
    findings, aside, count = Findings(), None, 0
    for found in scan_entries([path], layout, need, findings):
        if isinstance(found, Entry):
            count += 1
            yield found
        elif path.is_file() and findings.formats.keys() <= {table.name for table in TABLES}:
            raise InputError(f"{found}.")
        else:
            aside = aside or found
    if not count:
        raise InputError(f"{aside}." if aside else f"{path} has no rows.")


def read_records(path: Path, layout: Layout) -> Iterator[Record]:
    """A file's prompts with their answers and labels."""
    for entry in read_entries(path, layout, "labels"):
        yield from (record for request in entry.requests() if request.answers for record in request.records())


def read_outputs(path: Path, layout: Layout) -> Iterator[tuple[str, str]]:
    """The (prompt, output) of each answer."""
    for request in (r for entry in read_entries(path, layout, "answers") for r in entry.requests()):
        if len(request.answers) > 1:
            raise InputError(
                f"{path} has pairs or candidate sets. Use `strop evaluate`, or give prompt and output."
            )
        yield from ((request.prompt.text, answer.text) for answer in request.answers)


def scan_entries(
    paths: Sequence[Path],
    layout: Layout | None = None,
    need: Need = "labels",
    findings: Findings | None = None,
    watch: Watch = unwatched,
) -> Read:
    """The entries of files, folders and ZIP archives, and whatever is set aside, in bounded memory."""
    layout, findings = layout or Layout(), findings or Findings()
    headers = columns.KNOWN | {
        n for ps in layout.columns.values() for p in ps for n in (column_name(p), root(p))
    }

    def rows_of(*files: Path) -> Rows:
        for file in files:
            rows = (
                database_rows(file) if file.suffix.lower() in DATABASES else scan_rows(file, headers, watch)
            )
            opened = _opened if kind_of(file) in FLAT else lambda row: row
            yield from ((Place(file, number), opened(row)) for number, row in rows)

    def read(found: Format, path: Path, files: Sequence[Path], begun: Rows | None = None) -> Read:
        findings.formats[found.name] = None
        findings.used.update(found.uses)
        unread = [begun] if begun else []
        return found.read(
            Source(path, lambda: unread.pop() if unread else rows_of(*files), layout, need, findings)
        )

    with ExitStack() as unpacked:
        traced: dict[Path, Path] = {}
        for given in paths:
            for file in files_in(_unpacked(given, unpacked) if given.suffix.lower() == ".zip" else given):
                recognised = False
                try:
                    if file.suffix.lower() in DATABASES and not is_open_webui(file):
                        yield from hermes.read_database(file)
                        findings.formats[hermes.HERMES.name] = None
                        continue
                    found, rows = _recognised(rows_of(file), layout)
                    if found is None and file != given and not layout.columns:
                        raise Unrecognised(f"{file}: it holds no conversations or labels.")
                    recognised = True
                    if found is LANGFUSE:
                        traced[file] = given
                    else:
                        yield from read(found or TABLES[-1], file, [file], rows)
                except InputError as error:
                    if file == given or (recognised and not isinstance(error, Unrecognised)):
                        raise
                    yield SetAside(str(file), str(error).removeprefix(str(file)).strip(",:. "))
        # Langfuse keeps an answer and its scores in different files.
        if traced:
            yield from read(LANGFUSE, next(iter(traced.values())), list(traced))


def files_in(path: Path) -> list[Path]:
    """The files under a folder that may be of a known format. A Hermes home's are all in its databases."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_dir():
        return [path]
    if homes := [*path.glob("state.db"), *sorted(path.glob("profiles/*/state.db"))]:
        return homes
    try:
        inside = sorted(path.iterdir())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return [
        file
        for each in inside
        if (each.is_file() and kind_of(each) in (*SUFFIXES, *DATABASES))
        or (each.is_dir() and not each.is_symlink())
        if each.name not in (".git", ".venv", "node_modules", "__MACOSX")
        and not each.name.startswith(("~$", "._"))
        for file in files_in(each)
    ]


def _opened(row: Any) -> Any:
    if isinstance(row, dict):
        for name in NESTED.intersection(row):
            row[name] = decoded(row[name])
    return row


def _recognised(rows: Rows, layout: Layout) -> tuple[Format | None, Rows]:
    """The format, and the rows again from the start. Naming the texts' columns makes most files a table."""
    named = not TEXT_COLUMNS.isdisjoint(layout.columns)
    formats = (LANGFUSE, LABEL_STUDIO, ARGILLA, *TABLES) if named else FORMATS
    head: list[Any] = []
    for place, row in rows:
        head.append((place, row))
        if isinstance(row, dict) and (
            found := next((each for each in formats if each.recognises(row)), None)
        ):
            return found, chain(head, rows)
        if len(head) == ROWS_TO_TELL:
            break
    return None, chain(head, rows)


def _unpacked(path: Path, stack: ExitStack) -> Path:
    folder = Path(stack.enter_context(TemporaryDirectory(prefix="strop-"))) / path.name
    folder.mkdir()
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if kind_of(Path(member.filename)) in SUFFIXES]
            if sum(member.file_size for member in members) > MAX_UNPACKED:
                raise InputError(
                    f"{path} holds over {MAX_UNPACKED >> 30} GB. Unpack it, and import the folder."
                )
            archive.extractall(folder, members)
    except (zipfile.BadZipFile, OSError, RuntimeError) as error:
        raise InputError(f"{path} is not a readable ZIP archive: {error}.") from error
    return folder
