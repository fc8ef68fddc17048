"""Read a file as the kind of target that its name says it is."""

from pathlib import Path

from strop.errors import InputError
from strop.evolve.targets.prompt import SystemPrompt
from strop.evolve.targets.python import Docstrings
from strop.evolve.targets.skill import Skill
from strop.evolve.targets.target import Target
from strop.evolve.targets.template import SharpeningTemplate
from strop.evolve.targets.tools import ToolDescriptions

SUFFIXES: dict[str, type[Target]] = {
    **dict.fromkeys((".json", ".yaml", ".yml"), ToolDescriptions),
    **dict.fromkeys((".jinja", ".j2"), SharpeningTemplate),
    ".py": Docstrings,
}


def read_target(path: Path, section: str | None = None, kind: type[Target] | None = None) -> Target:
    path = path.expanduser().resolve()
    if not kind and (path / "SKILL.md").is_file():
        path /= "SKILL.md"
    kind = kind or _kind(path, section)
    try:
        if path.stat().st_size > kind.max_bytes:
            raise InputError(f"{path} is larger than {kind.max_bytes:,} bytes, which is the limit.")
        # Not read as text: that would lose the byte order mark and the line endings.
        source = path.read_bytes().decode()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error
    if "\0" in source:
        raise InputError(f"{path} is not UTF-8 text: it holds a NUL character. Save it as UTF-8.")
    return kind(path, source, section)


def parse_target(path: Path, source: str, section: str | None = None) -> Target:
    return _kind(path, section)(path, source, section)


def _kind(path: Path, section: str | None) -> type[Target]:
    kind = Skill if path.name.upper() == "SKILL.MD" else SUFFIXES.get(path.suffix.lower(), SystemPrompt)
    if section and kind not in (SystemPrompt, Docstrings):
        raise InputError(f"--section is for a system prompt, and {path} is read as a {kind.kind} file.")
    return kind
