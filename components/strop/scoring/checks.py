"""Programmatic checks on an answer, given with its prompt."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, ConfigDict, Json, TypeAdapter, ValidationError, model_validator

from strop.errors import InputError
from strop.scoring.scorer import Answer, EachAlone, Identity, Score, Scorer

WORD = re.compile(r"\w[\w'’-]*")
SENTENCE_END = re.compile(r"[.!?]+[\"'”’)]*(?:\s+|$)|\n+")
LIST_ITEM = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+\S", re.MULTILINE)
NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")
MATCH_SECONDS = 2
MAX_REPEATS = 100_000
DECORATION = " \n\"'“”‘’*_#`"


def _finder(text: str) -> re.Pattern[str]:
    """Letter case aside, and as whole words where the text begins or ends with one."""
    before, after = (r"\b" if edge.isalnum() else "" for edge in (text[0], text[-1]))
    return re.compile(before + re.escape(text) + after, re.IGNORECASE)


def _sentences(answer: str) -> int:
    return sum(bool(WORD.search(part)) for part in SENTENCE_END.split(answer))


def _last_number(answer: str, number: float) -> bool:
    return [float(found.replace(",", "")) for found in NUMBER.findall(answer)[-1:]] == [number]


def _matches(answer: str, pattern: str) -> bool:
    import regex

    try:
        return bool(regex.search(pattern, answer, timeout=MATCH_SECONDS))
    except TimeoutError as error:
        raise InputError(
            f"The check matches={pattern[:200]} took over {MATCH_SECONDS} s on one answer. Simplify it."
        ) from error


def _check_pattern(pattern: str) -> None:
    import regex

    # Compiling writes out each repeat's least count, and a group's count multiplies those inside it.
    counts = [(bool(group), int(n[:9])) for group, n in re.findall(r"(\)?)\{(\d+)(?:,\d*)?\}", pattern)]
    longest = max((n for group, n in counts if not group), default=1)
    if longest * math.prod(max(n, 1) for group, n in counts if group) > MAX_REPEATS:
        raise ValueError(f"matches may ask for at most {MAX_REPEATS:,} repeats")
    try:
        re.compile(pattern)
        regex.compile(pattern)
    except (re.error, regex.error, OverflowError, RecursionError) as error:
        raise ValueError(f"matches needs a regular expression: {error}") from error


def _is_json(answer: str, wanted: bool) -> bool:
    try:
        json.loads(answer)
    except (ValueError, RecursionError):
        return not wanted
    return wanted


def _fits_schema(answer: str, schema: dict[str, Any]) -> bool:
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # An empty registry, or a `$ref` would be fetched from the network.
    validator = validator_for(schema)(schema, registry=Registry())
    try:
        return _is_json(answer, True) and validator.is_valid(json.loads(answer))
    except Unresolvable as error:
        raise InputError(
            f"A JSON Schema refers to {error.ref}, which it does not hold. Inline it."
        ) from error


def _check_schema(schema: dict[str, Any]) -> None:
    from jsonschema import SchemaError
    from jsonschema.validators import validator_for

    try:
        validator_for(schema).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"json_schema needs a JSON Schema: {error.message}") from error


# For each type of check: what its value is, and the rule.
RULES: dict[str, tuple[Any, Callable[[str, Any], bool]]] = {
    "includes": (str, lambda answer, text: bool(_finder(text).search(answer))),
    "excludes": (str, lambda answer, text: not _finder(text).search(answer)),
    "starts_with": (str, lambda answer, text: bool(_finder(text).match(answer.lstrip(DECORATION)))),
    "ends_with": (str, lambda answer, text: answer.rstrip(DECORATION).lower().endswith(text.lower())),
    "equals": (str, lambda answer, text: answer.strip(DECORATION + ".").lower() == text.lower()),
    "matches": (str, _matches),
    "max_words": (int, lambda answer, n: len(WORD.findall(answer)) <= n),
    "min_words": (int, lambda answer, n: len(WORD.findall(answer)) >= n),
    "sentences": (int, lambda answer, n: _sentences(answer) == n),
    "list_items": (int, lambda answer, n: len(LIST_ITEM.findall(answer)) == n),
    "last_number": (float, _last_number),
    "json": (bool, _is_json),
    "json_schema": (dict[str, Any] | Json[dict[str, Any]], _fits_schema),
}


class Check(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    type: str
    value: Any = True

    @model_validator(mode="before")
    @classmethod
    def _typed(cls, given: Any) -> Any:
        """Reads `{"type": "max_words", "value": 12}`, or `max_words=12` from a command line."""
        if isinstance(given, str):
            given = dict(zip(("type", "value"), given.split("=", 1), strict=False))
        if not isinstance(given, dict):
            return given
        given = {str(name).lower(): value for name, value in given.items()}
        name = str(given.get("type")).strip().lower()
        if name not in RULES:
            raise ValueError(f"{name} is no type of check; they are {', '.join(RULES)}")
        adapter: TypeAdapter[Any] = TypeAdapter(RULES[name][0], config=ConfigDict(coerce_numbers_to_str=True))
        value = adapter.validate_python(given.get("value", name == "json" or ""))
        if value == "":
            raise ValueError(f"{name} needs a value")
        if name == "json_schema":
            _check_schema(value)
        if name == "matches":
            _check_pattern(value)
        return given | {"type": name, "value": value}

    def passes(self, answer: str) -> bool:
        return bool(answer.strip()) and RULES[self.type][1](answer, self.value)


CHECKS = TypeAdapter(tuple[Check, ...])


def parse_checks(given: Any, where: str) -> tuple[Check, ...]:
    """From a list; or from a spreadsheet's cell, which holds the JSON of one or a check on each line."""
    if isinstance(given, str) and not given.lstrip().startswith("["):
        given = [line for line in given.splitlines() if line.strip()]
    try:
        return CHECKS.validate_json(given) if isinstance(given, str) else CHECKS.validate_python(given)
    except ValidationError as error:
        raise InputError(
            f"{where}: bad check: {error.errors()[0]['msg'].removeprefix('Value error, ')}."
        ) from error


def checks_scorer(partial: bool = False) -> Scorer[Any, Answer]:
    """1 for passing all of the question's `checks`. Otherwise 0 or, with `partial`, the share passed."""

    def rate(question: Any, answer: Answer) -> Score:
        failed = [f"{check.type}={check.value}" for check in question.checks if not check.passes(answer.text)]
        value = 1 - len(failed) / len(question.checks) if partial else float(not failed)
        return Score(value, feedback=f"It fails {', '.join(failed)}." if failed else "")

    return EachAlone(Identity("checks", "checks"), rate)
