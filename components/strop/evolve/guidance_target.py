"""The user's file that holds an agent's guidance: a text file, or a string constant in a Python file."""

import ast
import codecs
import io
import json
import tokenize
from dataclasses import dataclass
from pathlib import Path

from strop.errors import InputError
from strop.release.texts import Edit

MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class Target:
    path: Path
    content: bytes
    constant: str | None
    text: str
    """The guidance, as the agent reads it."""

    def edit(self, text: str) -> Edit:
        """The change that makes this the guidance. Whatever else the file holds keeps its bytes."""
        mark = codecs.BOM_UTF8 if self.content.startswith(codecs.BOM_UTF8) else b""
        source = self.content.removeprefix(mark)
        after = mark + (_with_constant(self, source, text) if self.constant else text.encode())
        if _read(self.path, after, self.constant).text != text:
            raise InputError(f"{self.path} would not read back as the patched text, so it is left alone.")
        return Edit(self.path, self.content, after)


def read_target(path: Path, constant: str | None) -> Target:
    path = path.expanduser().resolve()
    if path.suffix.lower() == ".py" and not constant:
        raise InputError(f"{path} is a Python file. Name the string to patch with --constant.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over 1 MB, which is too long for a guidance file.")
        return _read(path, path.read_bytes(), constant)
    except OSError as error:
        raise InputError(
            f"Cannot read the target {path}: {error.strerror}. An empty file will do."
        ) from error


def _read(path: Path, content: bytes, constant: str | None) -> Target:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} holds a NUL, so it is not UTF-8 text. Save it as UTF-8.")
    return Target(path, content, constant, str(_literal(path, text, constant).value) if constant else text)


def _literal(path: Path, source: str, name: str) -> ast.Constant:
    try:
        module = ast.parse(source)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}, is not valid Python: {error.msg}.") from error
    values = [
        node.value
        for node in module.body
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign)
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if isinstance(target, ast.Name) and target.id == name and node.value
    ]
    match values:
        case [ast.Constant(value=str()) as literal]:
            return literal
        case []:
            raise InputError(f"{path} does not assign {name} at its top level.")
    raise InputError(f"{path}, line {values[-1].lineno}: {name} must be assigned once, to a plain string.")


def _with_constant(target: Target, source: bytes, text: str) -> bytes:
    """Keep the literal's pieces that the new text still begins with, and write the rest a line a piece."""
    literal = _literal(target.path, source.decode(), str(target.constant))
    lines = source.splitlines(keepends=True)
    start = len(b"".join(lines[: literal.lineno - 1])) + literal.col_offset
    end = len(b"".join(lines[: int(literal.end_lineno or 0) - 1])) + int(literal.end_col_offset or 0)
    written, kept = source[start:end].decode(), 0
    for token in tokenize.generate_tokens(io.StringIO(f"({written})").readline):
        if token.type == tokenize.STRING:
            if not text.startswith(piece := ast.literal_eval(token.string)):
                break
            text, kept = text.removeprefix(piece), written.index(token.string, kept) + len(token.string)
    pieces = [written[:kept], *(json.dumps(line, ensure_ascii=False) for line in text.splitlines(True))]
    joined = ("\r\n    " if b"\r\n" in source else "\n    ").join(filter(None, pieces))
    bracketed = source[:start].rstrip().endswith(b"(")
    return source[:start] + (joined if bracketed else f"({joined})").encode() + source[end:]
