"""The functions of a Python tool: their docstrings or, when asked, their code. The file is parsed, never run."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from strop.errors import InputError
from strop.evolve.code.safeguards import Function, broken_promises
from strop.evolve.targets.target import Parts, Span, Target
from strop.evolve.targets.tools import ToolDescriptions
from strop.settings.evolve import EvolveSettings
from strop.store import key

JSON_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
JSON_TYPES |= {"list": "array", "tuple": "array", "set": "array", "dict": "object"}
SHOWN_SOURCE = 6000


class PythonFile(Target):
    """`section` names the one function that may change."""

    is_program = True

    def functions(self) -> dict[str, Function]:
        """Those at the top level."""
        try:
            module = ast.parse(self.source.removeprefix("\ufeff"))
        except SyntaxError as error:
            raise InputError(
                f"{self.path}, line {error.lineno}, is not valid Python: {error.msg}."
            ) from error
        except (ValueError, RecursionError, MemoryError) as error:
            raise InputError(f"{self.path} is not valid Python: {error}.") from error
        return {node.name: node for node in module.body if isinstance(node, Function)}

    def chosen(self, found: dict[str, Function], what: str) -> dict[str, Function]:
        if self.section and self.section not in found:
            raise InputError(
                f"{self.path} has no {what} named {self.section}. It has: {', '.join(found) or 'none'}."
            )
        if not found:
            raise InputError(
                f"{self.path} has no {what} at its top level. For a prompt in a constant, use `strop improve`."
            )
        return {self.section: found[self.section]} if self.section else found

    def span(self, node: ast.stmt) -> Span:
        mark = int(self.source.startswith("\ufeff"))
        return node_span(self.source[mark:], node, mark)

    def around(self) -> str:
        return ""


class Docstrings(PythonFile, ToolDescriptions):
    """Each tool's docstring is its description, and its signature gives its parameters."""

    def locate(self) -> dict[str, Span]:
        tools = self.chosen(self._tools(), "public function with a docstring")
        return {name: self.span(function.body[0]) for name, function in tools.items()}

    def _tools(self) -> dict[str, Function]:
        """Where some functions are decorated as tools, the others are not tools."""
        public = {n: f for n, f in self.functions().items() if n[0] != "_" and ast.get_docstring(f)}
        marked = {n: f for n, f in public.items() if any("tool" in ast.unparse(d) for d in f.decorator_list)}
        return marked or public

    def decoded(self, written: str) -> str:
        return inspect.cleandoc(ast.literal_eval(f"({written})")).strip()

    def encoded(self, part: str) -> str:
        start = min(self.spans.values())[0]
        margin = re.sub(r"\S", " ", self.source[:start].rpartition("\n")[2])
        escaped = re.sub(r'\\|"(?=""|\Z)', r"\\\g<0>", part)
        lines = f"{textwrap.indent(escaped, margin).lstrip()}\n{margin}" if "\n" in part else escaped
        return Target.encoded(self, f'"""{lines}"""')

    def tools(self, parts: Parts) -> tuple[dict[str, Any], ...]:
        return tuple(
            {
                "type": "function",
                "function": {
                    "name": name,
                    "description": parts.get(name, ast.get_docstring(function)),
                    "parameters": _parameters(function.args),
                },
            }
            for name, function in self._tools().items()
        )

    def room(self, name: str, limits: EvolveSettings) -> int:
        return max(limits.tool_characters, int(len(self.parts[name]) * limits.growth))


class Code(PythonFile):
    """A part is a whole function, from its `def`. Decorators and all else in the file lie outside it."""

    kind = "code"
    reflection = "evolve/reflect_code"

    def locate(self) -> dict[str, Span]:
        return {name: self.span(found) for name, found in self.chosen(self.functions(), "function").items()}

    def around(self) -> str:
        """Its imports, constants and decorators."""
        return self.written(dict.fromkeys(self.parts, "..."))[:SHOWN_SOURCE]

    def check_settings(self, settings: EvolveSettings) -> None:
        if settings.optimiser == "mipro":
            raise InputError("MIPROv2 writes instructions, and cannot repair code. Use gepa.")

    def room(self, name: str, limits: EvolveSettings) -> int:
        return max(limits.short_characters, 2 * len(self.parts[name]))

    def faults(self, name: str, part: str) -> Iterator[str]:
        return broken_promises(self.parts[name], part, self.source.removeprefix("\ufeff"))

    def essence(self, part: str) -> str:
        """In code, one sign or one capital is a real change."""
        return str(key(part) % 2**64)


def node_span(source: str, node: ast.stmt | ast.expr, shift: int = 0) -> Span:
    """Python counts a column in bytes."""
    lines = source.encode().splitlines(True)

    def offset(line: int, byte: int) -> int:
        return shift + len((b"".join(lines[: line - 1]) + lines[line - 1][:byte]).decode())

    return offset(node.lineno, node.col_offset), offset(node.end_lineno or 0, node.end_col_offset or 0)


def _parameters(arguments: ast.arguments) -> dict[str, Any]:
    positional = [*arguments.posonlyargs, *arguments.args]
    required = positional[: len(positional) - len(arguments.defaults)]
    required += [
        a for a, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not default
    ]
    properties = {}
    for argument in (*positional, *arguments.kwonlyargs):
        words = re.findall(r"\w+", ast.unparse(argument.annotation).lower()) if argument.annotation else []
        properties[argument.arg] = {"type": next(filter(None, map(JSON_TYPES.get, words)), "string")}
    return {"type": "object", "properties": properties, "required": [a.arg for a in required]}
