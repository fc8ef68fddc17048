"""The descriptions in a JSON or YAML list of tools, in OpenAI's, Anthropic's or MCP's format."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from strop.behaviour import Case
from strop.conversations import clipped, spelled
from strop.errors import InputError
from strop.evolve.targets.target import Parts, Span, Target, trimmed
from strop.mining import QUOTE, Stored, is_error
from strop.settings.evolve import EvolveSettings
from strop_prompts import render

SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")


class ToolDescriptions(Target):
    kind = "tools"
    reflection = "evolve/reflect_tools"

    def locate(self) -> dict[str, Span]:
        path, source = self.path, self.source
        # YAML's parser gives positions, and reads JSON too once its tabs are spaces.
        try:
            if self._is_json:
                json.loads(source.removeprefix("\ufeff"))
            root = yaml.compose(source.replace("\t", " ") if self._is_json else source, yaml.SafeLoader)
        except (ValueError, yaml.YAMLError, RecursionError) as error:
            raise InputError(
                f"{path} is not a valid file of tools: {' '.join(str(error).split())}"
            ) from error
        listed = _children(root).get("tools", root)
        spans: dict[str, Span] = {}
        for number, node in enumerate(listed.value if isinstance(listed, yaml.SequenceNode) else [], 1):
            tool = _children(_children(node).get("function", node))
            if not isinstance(tool.get("name"), yaml.ScalarNode) or tool["name"].value in spans:
                raise InputError(f"{path}, tool {number}: it needs a name of its own.")
            for name, description in _descriptions(tool["name"].value, tool):
                spans[name] = trimmed(source, (description.start_mark.index, description.end_mark.index))
        if not spans:
            raise InputError(f"{path} holds no list of tools, each with a name and a description.")
        if len(set(spans.values())) < len(spans):
            raise InputError(f"{path} shares a description through a YAML alias. Write each one out.")
        return spans

    @property
    def _is_json(self) -> bool:
        return self.path.suffix.lower() == ".json"

    def decoded(self, written: str) -> str:
        return json.loads(written) if self._is_json else str(yaml.safe_load(f"k: {written}")["k"])

    def encoded(self, part: str) -> str:
        return json.dumps(part, ensure_ascii=False)

    def tools(self, parts: Parts) -> tuple[dict[str, Any], ...]:
        written = self.text(parts)
        listed = json.loads(written) if self._is_json else yaml.safe_load(written)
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

    def given(self, parts: Parts, case: Case) -> tuple[Case, str]:
        return case.model_copy(update={"tools": self.tools(parts)}), ""

    def category(self, case: Case) -> str:
        """So no tool may lose its calls to another."""
        return "/".join(case.validator.tools) or "the rest"

    def check_settings(self, settings: EvolveSettings) -> None:
        if settings.optimiser == "mipro":
            raise InputError(
                "MIPROv2 writes one text at a time, and tools must be evolved together. Use gepa."
            )

    def room(self, name: str, limits: EvolveSettings) -> int:
        return limits.parameter_characters if "/" in name else limits.tool_characters

    def in_context(self, name: str, part: str) -> str:
        return re.sub(r"[\W_]+", " ", name) + f": {part}"

    def uses(self, stored: Stored) -> Iterator[tuple[str, str, str]]:
        turns = stored.transcript.turns
        # A rollout is one reply, so only the first call after a user's message can be asked for again.
        for position, (asked, answer) in enumerate(itertools.pairwise(turns), 1):
            if asked.role == "user" and answer.calls and (call := answer.calls[0]).name in self.parts:
                said = [turn for turn in turns[:position] if turn.role != "system"]
                prompt = render("evolve/conversation", turns=said) if said[1:] else asked.text
                if is_error(call):
                    yield prompt, "", f"{clipped(spelled(call), QUOTE)} -> {clipped(call.output, QUOTE)}"
                elif not stored.failure:
                    yield prompt, clipped(spelled(call), QUOTE), ""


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
