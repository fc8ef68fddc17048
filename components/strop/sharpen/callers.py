"""A caller's own request as a task: whether it can be sharpened, and what it demands of every answer."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from strop.conversations import Prompt
from strop.errors import InputError
from strop.llm import Call, ChatApi, Message, attachments, sampling_options
from strop.scoring import CHECKS, Check
from strop.sharpen.policy import Policy
from strop.sharpen.tasks import Task
from strop.store import Store

# Options under which one answer cannot stand in for another, or under which each would have effects of its own.
CLOSING = {
    "it asks for log-probabilities": ("logprobs",),
    "it asks for sound": ("audio",),
    "the server holds part of the request": ("previous_response_id", "conversation", "prompt", "background"),
    "the server runs its tools": ("mcp_servers", "container", "web_search_options"),
}
# Options that hold the text to a form, which a rewrite would not keep.
FORMS = ("stop", "format", "grammar", "json_schema", "structured_outputs", "logit_bias")
JSON = Check(type="json")


@dataclass(frozen=True, kw_only=True)
class CallerTask(Task):
    messages: Sequence[Message]
    """As the LLM gets them. A scorer gets those of `prompt`, whose content is always a text."""
    options: Mapping[str, Any]
    """The rest of the caller's body."""
    protocol: ChatApi = "openai"
    model: str = ""
    required: tuple[Check, ...] = ()
    """An answer that fails one of these loses, whatever its score."""

    @property
    def greedy(self) -> bool:
        return sampling_options(self.options, self.protocol).get("temperature") == 0

    @property
    def prose(self) -> bool:
        """Whether any good answer in words would do."""
        given = {**self.options, **sampling_options(self.options, self.protocol)}
        formed = any(value and (name in FORMS or name.startswith("guided_")) for name, value in given.items())
        return not formed and self._schema() is None and self.messages[-1]["role"] != "assistant"

    def closed(self) -> str | None:
        """Why no policy can sharpen it."""
        options = self.options
        if any(map(attachments, self.messages)):
            return "it has pictures or files"
        if options.get("n") not in (None, 1):
            return "it asks for several answers"
        if any(tool.get("type") not in (None, "function", "custom") for tool in options.get("tools") or ()):
            return "the server runs its tools"
        if str(options.get("keep_alive")).rstrip("smh") in ("0", "0.0"):
            return "its keep_alive of 0 would load the model again"
        return next((why for why, names in CLOSING.items() if any(map(options.get, names))), None)

    def passed_over(self, policy: Policy) -> str | None:
        """Why this policy leaves it alone."""
        try:
            if reason := self.closed():
                return reason
            if policy.model and _plain(self.model) != _plain(policy.model):
                return f"it asks for {self.model[:80]}, and the policy is for {policy.model}"
            if policy.steps and self.prose:
                return None
            if self.greedy and policy.temperature is None:
                return "at temperature 0 every sample is the same"
        except (LookupError, TypeError, AttributeError):
            return "strop cannot read its options"
        if policy.steps and policy.samples == 1:
            return "the policy only rewrites, and it asks for a set form"
        return None

    def breach(self, text: str, calls: Sequence[Call]) -> str | None:
        """What the answer lacks that the request demands."""
        choice = self.options.get("tool_choice")
        if calls:
            return next(filter(None, (self._bad_call(call, choice) for call in calls)), None)
        if choice == "required" or _name(choice):
            return "It calls no tool, and the request demands one."
        if (schema := self._schema()) is not None and not _fits(text, schema):
            return "It breaks the request's JSON schema."
        failed = [f"{check.type}={check.value}" for check in self.required if not check.passes(text)]
        return f"It fails {', '.join(failed)}." if failed else None

    def _bad_call(self, call: Call, choice: Any) -> str | None:
        tools = [tool.get("function") or tool for tool in self.options.get("tools") or ()]
        offered = {tool.get("name"): tool for tool in [*tools, *(self.options.get("functions") or ())]}
        if call.name not in offered or choice == "none" or _name(choice) not in (None, call.name):
            return f"It calls {call.name}, which is not on offer."
        schema = offered[call.name].get("parameters")
        if schema and ("unparsed" in call.arguments or not _fits(json.dumps(call.arguments), schema)):
            return f"Its arguments do not fit {call.name}."
        return None

    def _schema(self) -> Mapping[str, Any] | None:
        """An empty one if any JSON will do."""
        match self.options:
            case (
                {"response_format": {"json_schema": {"schema": dict(schema)}} | {"schema": dict(schema)}}
                | {"format": dict(schema)}
                | {"json_schema": dict(schema)}
                | {"guided_json": dict(schema)}
                | {"structured_outputs": {"json": dict(schema)}}
            ):
                return schema
            case {"response_format": {"type": "json_object" | "json_schema"}} | {"format": "json"}:
                return {}
        return None


def stored_checks(store: Store, task: CallerTask) -> tuple[Check, ...]:
    """Those stored with these very messages, or with the caller's last words alone."""
    last = [Prompt.of([message]) for message in task.messages if message["role"] == "user"][-1:]
    identifiers = [prompt.id(store.goal_id) for prompt in (task.prompt, *last)]
    rows = store.query("select checks from checks where prompt_id = any(%s)", [identifiers])
    return tuple(check for row in rows for check in CHECKS.validate_python(row["checks"]))


def _fits(text: str, schema: Mapping[str, Any]) -> bool:
    """A schema that the server took and strop cannot read demands only JSON."""
    with suppress(ValueError, InputError):
        return _schema_check(json.dumps(schema)).passes(text)
    return JSON.passes(text)


# An application sends the same few schemas, and checking one costs far more than checking an answer by it.
@lru_cache(maxsize=256)
def _schema_check(schema: str) -> Check:
    return Check(type="json_schema", value=json.loads(schema))


def _name(choice: Any) -> str | None:
    return (choice.get("function") or {}).get("name") if isinstance(choice, dict) else None


def _plain(model: str) -> str:
    return model.lower().removesuffix(":latest")
