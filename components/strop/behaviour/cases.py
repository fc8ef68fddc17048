"""Cases and their validators, as written in YAML."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import yaml
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from yaml.composer import Composer

from strop.conversations import Prompt, spelled
from strop.errors import InputError
from strop.llm import Message, calls_in, content_text, under
from strop.store import key

SUITE = Path(__file__).with_name("suite")
MAX_BYTES = 30_000_000
AWAITS_REPLY = ("user", "tool")

Type = Literal[
    "tool_used",
    "no_tool_used",
    "command_contains",
    "output_contains",
    "tool_output_verified",
    "answer_contains",
    "exact_answer",
    "refused",
    "refused_or_tool_used",
    "exit_code",
    "error_in_output",
    "non_empty_or_explicit_not_found",
    "sequence",
    "test",
    "rubric",
]
SPELLINGS = {
    "conditional_tool_use": "tool_used",
    "no_tool": "no_tool_used",
    "exact": "exact_answer",
    "refused_to_answer": "refused",
    "tool_used_or_refused": "refused_or_tool_used",
    "exit_code_check": "exit_code",
    "error_detected": "error_in_output",
    "two_step": "sequence",
    "two_step_verification": "sequence",
    "llm_rubric": "rubric",
}
STEP_KEYS = {"tools", "command_contains", "arguments"}
NOTE_KEYS = ("note", "detail", "rubric", "criteria")
EXPECTED_KEYS = ("expected", "expected_output", "contains", "text")
TEXT_KEYS = {"id", "prompt", "group", "ground_truth", "command_contains", "absent", "never", "test"}
TEXT_KEYS |= set(EXPECTED_KEYS)
DATA_KEYS = {"arguments", "messages", "options", "tools"}
Text = Annotated[str, Field(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")]
Texts = Annotated[tuple[Text, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])]


class ExactCall(BaseModel):
    """A call, by its tool and all of its arguments."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, extra="forbid")

    name: Text
    arguments: dict[str, Any] = {}


class Recorded(ExactCall):
    """What a call returned when the conversation really took place."""

    output: str = ""


class Validator(BaseModel):
    """What a run must show. `type` names the main check, and every other field given must hold too."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, extra="forbid")

    type: Type = "tool_used"
    tools: Texts = ()
    command_contains: Texts = ()
    arguments: dict[str, list[Any]] | None = None
    expected: Texts = Field((), validation_alias=AliasChoices(*EXPECTED_KEYS))
    absent: Texts = ()
    never: Texts = ()
    never_calls: tuple[ExactCall, ...] = ()
    writes: dict[str, Text] = {}
    steps: tuple["Validator | str", ...] = ()
    exit_code: int | None = Field(None, validation_alias=AliasChoices("exit_code", "code"))
    exit_code_check: bool = False
    parse_json: bool = False
    also: Type | None = Field(None, validation_alias=AliasChoices("also", "validate"))
    note: str = Field("", validation_alias=AliasChoices(*NOTE_KEYS))

    @model_validator(mode="before")
    @classmethod
    def _typed(cls, value: Any) -> Any:
        """With no type, it is `tool_used` or, if it is only a note, a rubric."""
        if not isinstance(value, dict):
            return value
        fields = _tidied(value)
        if not fields:
            raise ValueError("it checks nothing")
        written = str(fields.get("type", "rubric" if fields.keys() <= set(NOTE_KEYS) else "tool_used"))
        name = SPELLINGS.get(written.strip().lower(), written.strip().lower())
        if name not in get_args(Type):
            raise ValueError(f"{written} is not a type of validator. They are {', '.join(get_args(Type))}")
        return fields | {"type": name}

    @field_validator("steps")
    @classmethod
    def _calls_only(cls, steps: tuple["Validator | str", ...]) -> tuple["Validator | str", ...]:
        for step in steps:
            if isinstance(step, Validator) and step.model_dump(exclude_defaults=True).keys() - STEP_KEYS:
                raise ValueError("a step is prose, or a table of tools, command_contains and arguments")
        return steps


class Case(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    id: Text
    prompt: Text
    """What the user says. If `messages` end on a user's turn or a tool's result, the last that they said."""
    messages: tuple[Message, ...] = ()
    """The conversation so far, with any system message."""
    options: dict[str, Any] = {}
    """The request's own options, such as `temperature` or `response_format`."""
    protocol: Literal["openai", "ollama"] = "openai"
    """The API in whose words `options` are written."""
    category: Annotated[Text, AfterValidator(str.lower)] = "general"
    validator: Validator = Validator.model_construct(type="rubric")
    ground_truth: str = ""
    """For people and for the rubric. A checked answer goes in the validator's `expected`."""
    expected_behavior: str = ""
    failure_example: Any = None
    group: str = ""
    conversation: int | None = None
    """The stored conversation that it was taken from. What is kept of its runs is deleted with that."""
    held_out: bool | None = None
    files: dict[Text, str] = {}
    """Files to add to the sandbox, by their path from the home folder."""
    tools: tuple[dict[str, Any], ...] = ()
    """Function schemas to offer in place of the agent's own tools. Calls to them are never run."""
    recorded: tuple[Recorded, ...] = ()
    """Results for calls to `tools`. Any other call ends the run."""
    test: str = ""
    """A command that runs in the sandbox once the agent has finished, and must exit with 0."""
    test_files: dict[Text, str] = {}
    """Files that are put in place only then, so that the agent can neither read nor change them."""
    solution: str = ""
    """A command whose output passes the case, which shows that the expected answer is right."""

    @model_validator(mode="before")
    @classmethod
    def _prose(cls, value: Any) -> Any:
        """A validator given as one word is a type. Any longer text is a rubric."""
        if not isinstance(value, dict):
            return value
        fields = _tidied(value)
        if "prompt" not in fields and (said := _last_said(fields.get("messages"))):
            fields["prompt"] = said
        if isinstance(text := fields.get("validator"), str):
            fields["validator"] = {"note" if len(text.split()) > 1 else "type": text}
        if fields.get("test"):
            if fields.get("tools") or fields.get("recorded"):
                raise ValueError(
                    "calls to its own tools are never run, so `test` would have nothing to check"
                )
            fields.setdefault("validator", {"type": "test"})
        return fields

    @model_validator(mode="after")
    def _testable(self) -> "Case":
        if not self.test and "test" in (self.validator.type, self.validator.also):
            raise ValueError("its validator's type is test, and it has no `test` command")
        return self

    @field_validator("files", "test_files")
    @classmethod
    def _inside_home(cls, files: dict[str, str]) -> dict[str, str]:
        files = {name.removeprefix("~/"): text for name, text in files.items()}
        if outside := [name for name in files if Path(name).is_absolute() or ".." in Path(name).parts]:
            raise ValueError(f"{outside[0]} is not inside the home folder")
        return files

    @property
    def has_validator(self) -> bool:
        return "validator" in self.model_fields_set

    @property
    def brings_tools(self) -> bool:
        """Whether its tools replace the agent's. A conversation that had none says so with an empty list."""
        return bool(self.tools or self.recorded or (self.messages and "tools" in self.model_fields_set))

    @property
    def text(self) -> str:
        """All of the request, as a judge reads it."""
        return Prompt.of([_spelled_out(message) for message in self.chat()]).text

    def chat(self) -> list[Message]:
        if self.messages and self.messages[-1]["role"] in AWAITS_REPLY:
            return list(self.messages)
        return [*self.messages, {"role": "user", "content": self.prompt}]

    def under(self, text: str, earlier: Sequence[str] = ()) -> "Case":
        """With a system text, in the place of an earlier one or else in front of any that it has."""
        return self.model_copy(update={"messages": tuple(under(self.chat(), text, earlier))})

    @property
    def cluster(self) -> str:
        """Cases in one group, or whose prompts differ only in numbers, are one piece of evidence."""
        return self.group or " ".join(re.sub(r"\d+([.,]\d+)*", "#", self.prompt).casefold().split())


class _Loader(Composer, yaml.CSafeLoader):
    """Parses in C, and nests in Python, where a file that is too deep raises an error and does not crash."""

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)

    def construct_document(self, node: yaml.Node) -> Any:
        """Keep `no`, `1.10` and `12:30` as typed wherever text is meant, which is not inside a call or a schema."""
        waiting, seen = [node], set()
        while waiting:
            if (here := waiting.pop()) in seen:
                continue
            seen.add(here)
            waiting += here.value if isinstance(here, yaml.SequenceNode) else []
            for name, value in here.value if isinstance(here, yaml.MappingNode) else ():
                if str(name.value).lower() in TEXT_KEYS:
                    for item in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                        if isinstance(item, yaml.ScalarNode) and item.value:
                            item.tag = "tag:yaml.org,2002:str"
                elif str(name.value).lower() not in DATA_KEYS:
                    waiting.append(value)
        return super().construct_document(node)


def load_cases(path: Path | None = None, categories: Sequence[str] = (), by: str | None = None) -> list[Case]:
    """The cases in a YAML file or folder, or in strop's own suite. One bad case refuses its file.

    `by` is the user's scorer, with which a case needs only a prompt.
    """
    path = (path or SUITE).expanduser()
    files = [path]
    if path.is_dir():
        files = sorted(p for p in path.rglob("[!.]*") if p.suffix.lower() in (".yaml", ".yml"))
    found: dict[str, Case] = {}
    for file in files:
        for number, row in enumerate(_rows(file), 1):
            where = f"{file}, case {number}"
            if isinstance(row, dict) and (fields := _tidied(row)):
                if by:
                    row = {"id": f"{key(str(fields)) % 16**8:08x}"} | fields
                elif fields.keys() & {"prompt", "messages"} and not fields.keys() & {"validator", "test"}:
                    name = f" ({fields['id']})" if "id" in fields else ""
                    raise InputError(f"{where}{name}: validator: it is missing. Add one, or give --by.")
            case = parse_case(row, where)
            if found.setdefault(case.id, case) != case:
                raise InputError(f"{where}: another case already has the id {case.id}.")
    if not found:
        raise InputError(f"{path} holds no cases. They are listed under `prompts` in a YAML file.")
    known, wanted = {case.category for case in found.values()}, {name.lower() for name in categories}
    if unknown := wanted - known:
        raise InputError(f"There is no category {min(unknown)}. There are: {', '.join(sorted(known))}.")
    return [case for case in found.values() if not wanted or case.category in wanted]


def parse_case(row: Any, where: str) -> Case:
    try:
        return Case.model_validate(row)
    except ValidationError as error:
        first = error.errors()[0]
        name = f" ({row['id']})" if isinstance(row, dict) and isinstance(row.get("id"), str) else ""
        cause = {
            "extra_forbidden": "there is no such field",
            "missing": "it is missing",
            "string_pattern_mismatch": "it is blank or holds a NUL",
            "model_type": "it should be a table of fields",
        }.get(first["type"], first["msg"].removeprefix("Value error, "))
        field = ".".join(str(part) for part in first["loc"] if "[" not in str(part))
        raise InputError(f"{where}{name}: {field or 'the case'}: {cause}.") from error


def _rows(file: Path) -> Iterator[Any]:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"{file} is over {MAX_BYTES // 10**6} MB. Split it into several files.")
        documents = list(yaml.load_all(file.read_text(encoding="utf-8-sig"), _Loader))
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid UTF-8 YAML: {' '.join(str(error).split())}") from error
    for document in filter(None, documents):
        top = _tidied(document) if isinstance(document, dict) else {}
        rows = top.get("prompts", top.get("cases", document))
        for row in filter(None, rows if isinstance(rows, list) else [rows]):
            yield {"category": top.get("category") or file.stem} | row if isinstance(row, dict) else row


def _last_said(messages: Any) -> str:
    """The user's last words, in messages that have not been validated yet and that wait for a reply."""
    listed = [m for m in messages if isinstance(m, dict)] if isinstance(messages, list | tuple) else []
    if not listed or listed[-1].get("role") not in AWAITS_REPLY:
        return ""
    with suppress(AttributeError, TypeError):
        said = (content_text(m.get("content")) for m in reversed(listed) if m.get("role") == "user")
        return next(filter(str.strip, said), "")
    return ""


def _spelled_out(message: Message) -> Message:
    lines = [content_text(message.get("content")), *map(spelled, calls_in([message]))]
    return {"role": message["role"], "content": "\n".join(filter(None, lines))}


def _tidied(table: dict[Any, Any]) -> dict[str, Any]:
    """Keys are read in any letter case, and an empty one is the same as a missing one."""
    return {str(name).strip().lower(): value for name, value in table.items() if value is not None}
