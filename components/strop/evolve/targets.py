"""The file being evolved: which parts of it may change, and how new parts go back in.

Parts are spliced into the file's own text, so every byte outside them stays as it was.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import yaml
from jinja2 import TemplateSyntaxError

from strop.errors import InputError
from strop.store import key
from strop_prompts import ENVIRONMENT

Kind = Literal["skill", "tools", "prompt", "template"]
Parts = dict[str, str]
"""The texts that may change: `text` or, for tools, `tool` and `tool/parameter`."""
Span = tuple[int, int]

MAX_BYTES = 80_000
WHOLE = "text"
KINDS: dict[str, Kind] = {
    ".json": "tools",
    ".yaml": "tools",
    ".yml": "tools",
    ".jinja": "template",
    ".j2": "template",
}
SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
FRONT_MATTER = re.compile(r"\A\ufeff?\s*---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.S | re.M)
FENCE_OR_HEADING = re.compile(r"^\ufeff?(?: {0,3}(`{3,}|~{3,}).*|(#{1,6}) +(.+))$", re.M)


@dataclass(frozen=True)
class Target:
    path: Path
    kind: Kind
    source: str
    section: str | None
    spans: dict[str, Span]

    @cached_property
    def parts(self) -> Parts:
        found = {name: self.source[start:end] for name, (start, end) in self.spans.items()}
        if self.kind == "tools":
            return {name: _scalar(self.path, written) for name, written in found.items()}
        return {name: written.replace("\r\n", "\n") for name, written in found.items()}

    @property
    def label(self) -> str:
        """What a transcript would call it."""
        return self.path.parent.name if self.path.name.upper() == "SKILL.MD" else self.path.stem

    @property
    def name(self) -> str:
        """Its name as an asset. The hash tells apart files of one name in different folders."""
        return f"{self.label}-{key(self.path) % 16**4:04x}"

    def written(self, parts: Parts) -> str:
        """The whole file with these parts in it."""
        text = self.source
        for name, (start, end) in sorted(self.spans.items(), key=lambda item: item[1], reverse=True):
            if parts[name] != self.parts[name]:
                text = text[:start] + self._encoded(parts[name]) + text[end:]
        return text

    def text(self, parts: Parts) -> str:
        """What the model reads."""
        if self.kind == "skill":
            return parts[WHOLE]
        return self.written(parts).removeprefix("\ufeff").replace("\r\n", "\n").strip()

    def tools(self, parts: Parts) -> tuple[dict[str, Any], ...]:
        """The tools, in OpenAI's format."""
        if self.kind != "tools":
            return ()
        written = self.text(parts)
        listed = json.loads(written) if _is_json(self.path) else yaml.safe_load(written)
        found = [
            tool.get("function", tool) for tool in (listed if isinstance(listed, list) else listed["tools"])
        ]
        return tuple(
            {
                "type": "function",
                "function": {
                    "name": tool["name"],
                    "description": tool.get("description", ""),
                    "parameters": next((tool[k] for k in SCHEMA_KEYS if k in tool), {"type": "object"}),
                },
            }
            for tool in found
        )

    def _encoded(self, part: str) -> str:
        if self.kind == "tools":
            return json.dumps(part, ensure_ascii=False)
        return part.replace("\n", "\r\n") if "\r\n" in self.source else part


def read_target(path: Path, section: str | None = None) -> Target:
    path = path.expanduser().resolve()
    if (path / "SKILL.md").is_file():
        path /= "SKILL.md"
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes, which is the limit.")
        # Not read as text: that would lose the byte order mark and the line endings.
        source = path.read_bytes().decode()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}).") from error
    return parse_target(path, source, section)


def parse_target(path: Path, source: str, section: str | None = None) -> Target:
    kind = "skill" if path.name.upper() == "SKILL.MD" else KINDS.get(path.suffix.lower(), "prompt")
    if path.suffix.lower() == ".py":
        raise InputError(
            f"{path} is a program. Move its prompt to a file of its own, or use `strop improve`."
        )
    if "\0" in source:
        raise InputError(f"{path} is not UTF-8 text: it holds a NUL character.")
    if section and kind != "prompt":
        raise InputError(f"--section is for a system prompt, and {path} is read as a {kind} file.")
    if kind == "tools":
        return Target(path, kind, source, None, _description_spans(path, source))
    if kind == "template":
        try:
            ENVIRONMENT.parse(source)
        except TemplateSyntaxError as error:
            raise InputError(
                f"{path}, line {error.lineno}: it is not valid Jinja: {error.message}"
            ) from error
    front = FRONT_MATTER.match(source)
    start = front.end() if front else int(source.startswith("\ufeff"))
    start, end = _trimmed(source, _section_span(path, source, section) if section else (start, len(source)))
    if start >= end:
        raise InputError(f"{path} has no text to evolve{f' under {section}' if section else ''}.")
    return Target(path, kind, source, section, {WHOLE: (start, end)})


def outline(text: str) -> tuple[list[re.Match[str]], bool]:
    """A Markdown text's headings outside code, and whether it leaves a code fence open."""
    headings, fence = [], ""
    for match in FENCE_OR_HEADING.finditer(text):
        if match[1] and match[1].startswith(fence):
            fence = "" if fence else match[1]
        elif match[2] and not fence:
            headings.append(match)
    return headings, bool(fence)


def _section_span(path: Path, source: str, section: str) -> Span:
    """The text under a Markdown heading, or inside an XML tag."""
    wanted, (headings, _) = section.strip("#<> ").casefold(), outline(source)
    spans = [
        (found.end(), next((h.start() for h in headings[i + 1 :] if len(h[2]) <= len(found[2])), len(source)))
        for i, found in enumerate(headings)
        if found[3].strip().casefold() == wanted
    ]
    tag = re.escape(wanted)
    spans += [match.span(1) for match in re.finditer(rf"<{tag}>(.*?)</{tag}>", source, re.S | re.I)]
    if len(spans) != 1:
        names = [h[3].strip() for h in headings] + re.findall(r"</([\w-]+)>", source)
        raise InputError(
            f"{path} has {len(spans) or 'no'} sections named {section}. It has: {', '.join(names) or 'none'}."
        )
    return spans[0]


def _description_spans(path: Path, source: str) -> dict[str, Span]:
    # YAML's parser gives positions, and reads JSON too once its tabs are spaces.
    try:
        if _is_json(path):
            json.loads(source.removeprefix("\ufeff"))
        root = yaml.compose(source.replace("\t", " ") if _is_json(path) else source, yaml.SafeLoader)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not a valid file of tools: {' '.join(str(error).split())}") from error
    listed = _children(root).get("tools", root)
    spans: dict[str, Span] = {}
    for number, node in enumerate(listed.value if isinstance(listed, yaml.SequenceNode) else [], 1):
        tool = _children(_children(node).get("function", node))
        if not isinstance(tool.get("name"), yaml.ScalarNode) or tool["name"].value in spans:
            raise InputError(f"{path}, tool {number}: it needs a name of its own.")
        for name, description in _descriptions(tool["name"].value, tool):
            spans[name] = _trimmed(source, (description.start_mark.index, description.end_mark.index))
    if not spans:
        raise InputError(f"{path} holds no list of tools, each with a name and a description.")
    if len(set(spans.values())) < len(spans):
        raise InputError(f"{path} shares a description through a YAML alias. Write each one out.")
    return spans


def _descriptions(name: str, fields: dict[str, yaml.Node]) -> Iterator[tuple[str, yaml.Node]]:
    if isinstance(described := fields.get("description"), yaml.ScalarNode) and described.tag.endswith(":str"):
        yield name, described
    for schema in filter(None, map(fields.get, SCHEMA_KEYS)):
        for parameter, node in _children(_children(schema).get("properties")).items():
            yield from _descriptions(
                f"{name}/{parameter}", {"description": _children(node).get("description", node)}
            )


def _children(node: yaml.Node | None) -> dict[str, yaml.Node]:
    return (
        {str(name.value): value for name, value in node.value} if isinstance(node, yaml.MappingNode) else {}
    )


def _scalar(path: Path, written: str) -> str:
    return json.loads(written) if _is_json(path) else str(yaml.safe_load(f"k: {written}")["k"])


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _trimmed(source: str, span: Span) -> Span:
    text = source[slice(*span)]
    return span[1] - len(text.lstrip()), span[0] + len(text.rstrip())
