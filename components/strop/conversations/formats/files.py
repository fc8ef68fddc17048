"""Rows from JSON Lines, JSON, CSV, Parquet and spreadsheet files, compressed or not, one at a time."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO

from strop.errors import InputError

MAX_ROW = 8_000_000
MAX_WHOLE_FILE = 256 * 2**20
MAX_CELLS = 10_000_000
HEADER_WITHIN = 30
STREAMED_FROM = 32 * 2**20
COMMON_COLUMNS = ("prompt", "output")
# Below such a header, a cell that says `user` or `system` is a role.
HEADER_WORDS = ("role", "speaker", "sender", "author", "from", "type", "content", "text", "message")
SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".xlsx", ".xls", ".ods")
CODECS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
WRAPPERS = ("data", "items", "rows", "records", "results", "examples")


class Unreadable(NamedTuple):
    """Stands in for a row that could not be parsed, when the rows after it still can be."""

    reason: str


class Typed(float):
    """A decimal that Python would spell another way, such as 1.50. It may be an answer."""

    typed: str


Scanned = Iterator[tuple[int, dict[str, Any] | Unreadable]]
Watch = Callable[[BinaryIO, Path], BinaryIO]
"""Wraps an open file, to tell how much of it has been read."""


def unwatched(file: BinaryIO, _: Path) -> BinaryIO:
    return file


@lru_cache(maxsize=1024)
def column_name(header: str) -> str:
    """`Output A` and `output-a` are both `output_a`."""
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", header).strip().lower())


def read_rows(path: Path, columns: Collection[str] = COMMON_COLUMNS) -> Iterator[tuple[int, dict[str, Any]]]:
    """Numbered rows. The first that cannot be read stops it."""
    for number, row in scan_rows(path, columns):
        if isinstance(row, Unreadable):
            raise InputError(f"{path}, row {number}: {row.reason}.")
        yield number, row


def kind_of(path: Path) -> str:
    """`.jsonl` for both `a.jsonl` and `a.JSONL.gz`."""
    return (Path(path.stem) if path.suffix.lower() in CODECS else path).suffix.lower()


def scan_rows(path: Path, columns: Collection[str], watch: Watch = unwatched) -> Scanned:
    """Rows numbered as an editor shows them. A table's header is the row that names most of `columns`."""
    try:
        match kind_of(path):
            case ".parquet":
                yield from _parquet(path, watch)
            case ".xlsx" | ".xls" | ".ods":
                yield from _sheets(path, columns)
            case ".csv" | ".tsv":
                with _opened(path, watch, newline="") as file:
                    yield from _csv(path, file, columns)
            case ".json" | ".log" | "" if path.suffix:
                yield from _json(path, watch)
            case ".jsonl" | ".ndjson":
                yield from _json_lines(path, watch)
            case _:
                path.stat()
                raise InputError(f"{path}: expected a .jsonl, .json, .csv, .tsv, .parquet or .xlsx file.")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, “CSV UTF-8”).") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from error


@contextmanager
def _opened(path: Path, watch: Watch, newline: str | None = None) -> Iterator[TextIO]:
    with path.open("rb") as raw:
        stream: Any = watch(raw, path)
        if codec := CODECS.get(path.suffix.lower()):
            import pyarrow

            stream = pyarrow.CompressedInputStream(stream, codec)
        with io.TextIOWrapper(stream, "utf-8-sig", newline=newline) as file:
            yield file


def _decimal(typed: str) -> float:
    if repr(value := float(typed)) != typed:
        value = Typed(typed)
        value.typed = typed
    return value


DECODER = json.JSONDecoder(parse_float=_decimal)


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW + 1), ""), 1):
        if len(line) > MAX_ROW:
            raise InputError(f"{path}, row {number}: it is longer than the limit of {MAX_ROW:,} characters.")
        yield line


def _json_lines(path: Path, watch: Watch) -> Scanned:
    with _opened(path, watch) as file:
        for number, line in enumerate(_lines(path, file), 1):
            if number == 1 and line.strip() in ("[", "{"):
                yield from _json(path, watch)
                return
            try:
                if not line.isspace():
                    yield number, _object(DECODER.decode(line))
            except ValueError as error:
                yield number, Unreadable(f"it is not valid JSON ({_cause(error)})")
            except RecursionError:
                yield number, Unreadable("it is nested too deeply")


def _json(path: Path, watch: Watch) -> Scanned:
    with _opened(path, watch) as file:
        whole = file.read(STREAMED_FROM)
        if re.match(r"\s*\{.*\}\s*\n\s*\{", whole) and kind_of(path) not in (".jsonl", ".ndjson"):
            yield from _json_lines(path, watch)
            return
        if len(whole) == STREAMED_FROM and re.match(r"\s*\[", whole):
            yield from _long_list(path, watch)
            return
        whole += file.read(MAX_WHOLE_FILE)
    _check_size(path, len(whole))
    yield from enumerate((_object(row) for each in _documents(path, whole) for row in _rows_in(each)), 1)


def _documents(path: Path, whole: str) -> Iterator[Any]:
    """A program that prints its log writes one document after another."""
    at, more = 0, re.compile(r"\S")
    while found := more.search(whole, at):
        try:
            document, at = DECODER.raw_decode(whole, found.start())
        except ValueError as error:
            where = f"{path}, line {error.lineno}" if isinstance(error, json.JSONDecodeError) else path
            raise InputError(f"{where}: it is not valid JSON ({_cause(error)}).") from error
        except RecursionError as error:
            raise InputError(f"{path} is nested too deeply.") from error
        yield document


def _long_list(path: Path, watch: Watch) -> Scanned:
    import ijson

    with _opened(path, watch) as file:
        try:
            yield from enumerate(map(_object, ijson.items(_Bytes(file), "item", use_float=True)), 1)
        except ijson.JSONError as error:
            raise InputError(f"{path} is not valid JSON ({str(error).splitlines()[0]}).") from error


class _Bytes(NamedTuple):
    """Text as ijson reads it, without its byte-order mark."""

    file: TextIO

    def read(self, size: int) -> bytes:
        return self.file.read(size).encode()


def _cause(error: ValueError) -> str:
    return getattr(error, "msg", "a number has too many digits")


def _rows_in(document: Any) -> Iterable[Any]:
    """A list, an object around one, or a data frame saved by columns."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    for name, value in document.items():
        listed = isinstance(value, list) and all(isinstance(item, dict) for item in value)
        if listed and (len(values) == 1 or (value and name.lower() in WRAPPERS)):
            return list(value)
    alike = len(values) > 1 and all(isinstance(v, dict) and v.keys() == values[0].keys() for v in values)
    if alike and all(index.isdecimal() for index in values[0]):
        return ({name: column[index] for name, column in document.items()} for index in values[0])
    return [document]


def _object(value: Any) -> dict[str, Any] | Unreadable:
    if isinstance(value, list) and value and all(isinstance(m, dict) and "role" in m for m in value):
        return {"messages": value}
    if not isinstance(value, dict):
        return Unreadable("it is not an object with named fields")
    return {column_name(name): cell for name, cell in value.items()}


def _parquet(path: Path, watch: Watch) -> Scanned:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with path.open("rb") as raw:
            batches = ParquetFile(watch(raw, path)).iter_batches(2000)
            yield from enumerate((_object(row) for batch in batches for row in batch.to_pylist()), 1)
    except pyarrow.ArrowInvalid as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error


def _csv(path: Path, file: TextIO, columns: Collection[str]) -> Scanned:
    csv.field_size_limit(MAX_ROW)
    lines = _lines(path, file)
    top = list(islice(lines, HEADER_WITHIN))

    def fit(delimiter: str) -> tuple[int, int]:
        rows = list(csv.reader((line.replace("\r", "") for line in top), delimiter=delimiter))
        return max((_named(row, columns) for row in rows), default=0), len(rows[0]) if rows else 0

    delimiter = max(",;\t|", key=fit)
    # In a file typed as `prompt, output`, the spaces are no part of the texts.
    spaced = any(0 < line.count(delimiter) == line.count(f"{delimiter} ") for line in top[:1])
    reader = csv.reader(chain(top, lines), delimiter=delimiter, strict=True, skipinitialspace=spaced)
    try:
        yield from _table(path, reader, columns)
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check the quotation marks.") from error


def _sheets(path: Path, columns: Collection[str]) -> Scanned:
    from python_calamine import CalamineError, CalamineWorkbook

    _check_size(path, path.stat().st_size)
    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {
            name: _cells(path, book.get_sheet_by_name(name, load_merged_cells=path.suffix.lower() != ".ods"))
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"{path} is not a readable spreadsheet: {error}.") from error
    tables = [name for name, rows in sheets.items() if any(_named(r, columns) for r in rows[:HEADER_WITHIN])]
    if len(tables) > 1:
        raise InputError(
            f"{path} has data in the sheets {', '.join(tables)}. Save each as a file of its own."
        )
    yield from _table(path, sheets[(tables or book.sheet_names)[0]], columns)


def _cells(path: Path, sheet: Any) -> list[list[Any]]:
    """A cell merged downwards, such as one prompt beside its several answers, belongs to each of its rows."""
    height, width = (index + 1 for index in sheet.end or (0, 0))
    if height * width > MAX_CELLS:
        raise InputError(
            f"{path}: the sheet {sheet.name} reaches row {height:,} and column {width:,}, which is over "
            f"{MAX_CELLS:,} cells. Delete any stray cell out there, or save it as CSV."
        )
    rows = [
        [int(c) if isinstance(c, float) and c.is_integer() else c for c in row]
        for row in sheet.to_python(False)
    ]
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows


def _table(path: Path, rows: Iterable[Sequence[Any]], columns: Collection[str]) -> Scanned:
    filled = ((number, row) for number, row in enumerate(rows, 1) if any(str(cell).strip() for cell in row))
    top = list(islice(filled, HEADER_WITHIN))
    if not top:
        return
    at = max(range(len(top)), key=lambda i: _named(top[i][1], {*columns, *HEADER_WORDS}))
    number, cells = top[at]
    header = [column_name(str(cell)) for cell in cells]
    if twice := [name for name in header if name in columns and header.count(name) > 1]:
        raise InputError(f"{path}, row {number}: two columns are named {twice[0]}.")
    width = max(i for i, name in enumerate(header, 1) if name)
    for number, row in chain(top[at + 1 :], filled):
        if len(row) > len(header) and any(row[len(header) :]):
            yield number, Unreadable(f"it has {len(row)} cells and the header has {width}; check its quotes")
        elif row != cells:
            # A line break inside a cell depends on the machine that saved the file.
            same = (cell.replace("\r\n", "\n") if isinstance(cell, str) else cell for cell in row)
            yield number, dict(zip(header, same, strict=False))


def _named(row: Sequence[Any], columns: Collection[str]) -> int:
    return len({column_name(cell) for cell in row if isinstance(cell, str) and len(cell) < 99} & set(columns))


def _check_size(path: Path, size: int) -> None:
    if size > MAX_WHOLE_FILE:
        raise InputError(f"{path} is over {MAX_WHOLE_FILE >> 20} MB. Save it as JSON Lines, CSV or Parquet.")
