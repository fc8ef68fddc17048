"""OpenTelemetry's GenAI spans, with the older conventions that instrumentations still write."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from strop.conversations.formats import cells
from strop.conversations.formats.bodies import OPTIONS, exchange, options_of, read_request, with_system
from strop.conversations.formats.cells import decoded, first, name
from strop.conversations.formats.entry import Entry, Place, Read
from strop.conversations.formats.files import Unreadable
from strop.conversations.formats.messages import read_messages
from strop.conversations.formats.source import Format, Row, Rows, Source

NESTS = (
    "resourceSpans",
    "resource_spans",
    "batches",
    "scopeSpans",
    "scope_spans",
    "instrumentationLibrarySpans",
)
LOGS = ("resourceLogs", "scopeLogs", "logRecords")
INSIDE = frozenset(key.lower() for key in (*NESTS, *LOGS, "spans"))
EVENT = re.compile(r"gen_ai\.(?:(system|user|assistant|tool)\.message|choice)")
# OpenInference wraps each level of a message in a name.
WRAPPER = re.compile(r"\.(message|message_content|tool_call|tool)(?=\.)")


def _read(source: Source) -> Read:
    empty = 0

    def read(span: Row, place: Place) -> Iterator[Entry]:
        nonlocal empty
        attributes = _attributes(span := span["span"])
        if entry := _entry(span, attributes, place):
            yield entry
        else:
            empty += attributes.get("gen_ai.operation.name") in ("chat", "text_completion")

    yield from source.each(read, _each_span(source))
    if empty:
        source.findings.notes[
            f"{empty:,} calls to a model hold no messages. Instrumentations record them only when "
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT is set."
        ] = None


def _each_span(source: Source) -> Rows:
    """Some instrumentations write each message as a log record. A call's records are the events of its span."""
    calls: dict[Any, tuple[Place, Row]] = {}
    for place, row in source.rows():
        if not isinstance(row, dict):
            yield place, row
            continue
        source.findings.note(row)
        try:
            for span in _spans(row):
                event = name(
                    span.get("eventname") or ("body" in span and _attributes(span).get("event.name")) or ""
                )
                if not EVENT.fullmatch(event):
                    yield place, {"span": span}
                    continue
                key = name(span.get("traceid")), name(span.get("spanid"))
                _, call = calls.setdefault(key, (place, span | {"events": []}))
                body = span["body"]
                body = _value(body) if isinstance(body, dict) and "kvlistValue" in body else _object(body)
                call["events"].append({"name": event, "attributes": body or {"content": ""}})
                if event == "gen_ai.choice" and len(calls.pop(key)[1]["events"]) > 1:
                    yield place, {"span": call}
        except (AttributeError, KeyError, TypeError) as error:
            yield place, Unreadable(f"a field is missing or of the wrong kind ({str(error)[:80]})")
    yield from ((place, {"span": call}) for place, call in calls.values())


def _spans(holder: Row) -> Iterator[Row]:
    inside = [value for key, value in holder.items() if key.lower() in INSIDE and isinstance(value, list)]
    if inside:
        yield from (span for listed in inside for each in listed for span in _spans(each))
    else:
        yield {key.lower().replace("_", ""): value for key, value in holder.items()} | {"as saved": holder}


def _attributes(holder: Row) -> Row:
    given = decoded(first(holder, "attributes", "spanattributes", "tags")) or holder.get("as saved") or {}
    if isinstance(given, list):
        return {each["key"]: _value(each.get("value")) for each in given}
    return {key.removeprefix("attributes."): value for key, value in given.items()}


def _value(typed: Any) -> Any:
    match typed:
        case {"arrayValue": dict(inner)}:
            return [_value(each) for each in inner.get("values") or ()]
        case {"kvlistValue": dict(inner)}:
            return {each["key"]: _value(each.get("value")) for each in inner.get("values") or ()}
        case {"intValue": number}:
            return int(number) if re.fullmatch(r"-?\d{1,19}", str(number)) else None
        case dict():
            return next(iter(typed.values()), None)
    return typed


def _entry(span: Row, attributes: Row, place: Place) -> Entry | None:
    heard: list[Row] = []
    chosen: list[Row] = []
    for event in decoded(span.get("events")) or ():
        own = _attributes(event)
        if found := EVENT.fullmatch(name(event.get("name"))):
            body = own | _object(first(own, "gen_ai.event.content"))
            inner = (
                body.get("content")
                if isinstance(body.get("content"), dict) and "role" in body["content"]
                else {}
            )
            message = (
                _object(body.get("message")) or inner or body | {"content": first(body, "content", "message")}
            )
            if found[1] == "tool":
                message = {"tool_call_id": message.get("id")} | message
            (heard if found[1] else chosen).append(message | {"role": found[1] or "assistant"})
        else:
            attributes = own | attributes
    request = first(attributes, "gen_ai.input.messages", "gen_ai.prompt", "ai.prompt.messages")
    request = (
        request or _listed(attributes, "gen_ai.prompt") or _listed(attributes, "llm.input_messages") or heard
    )
    if not request:
        return None
    asked, options = read_request(request)
    asked = with_system(asked, decoded(attributes.get("gen_ai.system_instructions")))
    choices = decoded(attributes.get("gen_ai.output.messages")) or _listed(attributes, "gen_ai.completion")
    choices = choices or _listed(attributes, "llm.output_messages") or chosen
    if choices and isinstance(choices, list):
        replies = read_messages([{"role": "assistant"} | each for each in choices])
        # Several messages are the choices of one call, unless they are an agent's steps.
        messages = asked + (replies if any(m["role"] == "tool" for m in replies) else replies[:1])
    else:
        messages = exchange(asked, choices or first(attributes, "gen_ai.completion", "ai.response.text"))
    tools = attributes.get("gen_ai.tool.definitions") or _listed(attributes, "llm.request.functions")
    tools = tools or [each.get("json_schema") for each in _listed(attributes, "llm.tools")]
    given = {key: attributes.get(f"gen_ai.request.{key}") for key in OPTIONS} | {"tools": tools}
    status = _object(span.get("status"))
    failed = first(status, "code", "status_code") in (2, "STATUS_CODE_ERROR", "ERROR")
    context = _object(span.get("context")) | span
    return Entry(
        place,
        messages,
        start=len(asked),
        name=name(first(context, "spanid", "span_id")),
        group=name(first(attributes, "gen_ai.conversation.id", "session.id")),
        user=name(first(attributes, "user.id", "enduser.id")),
        model=name(first(attributes, "gen_ai.request.model", "gen_ai.response.model", "llm.model_name")),
        options=options_of(attributes.get("llm.invocation_parameters")) | options_of(given) | options,
        at=cells.time(first(span, "starttimeunixnano", "timeunixnano", "starttime", "timestamp")),
        errors=[name(first(status, "message", "description")) or "error"] if failed else (),
    )


def _object(value: Any) -> Row:
    return found if isinstance(found := decoded(value), dict) else {}


def _listed(attributes: Row, prefix: str) -> list[Any]:
    """The list that `PREFIX.0.role`, `PREFIX.0.content` and so on spell."""

    def tree() -> Any:
        return defaultdict(tree)

    def grown(node: Any) -> Any:
        if not isinstance(node, defaultdict):
            return node
        if all(key.isdecimal() for key in node):
            return [grown(node[key]) for key in sorted(node, key=int)]
        return {"content" if key == "contents" else key: grown(value) for key, value in node.items()}

    root = tree()
    for key, value in attributes.items():
        if key.startswith(f"{prefix}.") and key[len(prefix) + 1 :][:1].isdecimal():
            *steps, last = WRAPPER.sub("", key[len(prefix) :])[1:].split(".")
            node = root
            for step in steps:
                node = node[step]
            # Parts are written as JSON.
            node[last] = decoded(value) if str(value).startswith('[{"type"') else value
    return list(grown(root))


def _recognises(row: Row) -> bool:
    spanned = row.keys() & {"spanid", "span_id", "context"} and row.keys() & {"attributes", "spanattributes"}
    return bool(
        row.keys() & INSIDE - {"spans"}
        or spanned
        or {"spans", "traceid"} <= row.keys()
        or "gen_ai.input.messages" in row
    )


TELEMETRY = Format(
    "OpenTelemetry",
    _recognises,
    _read,
    (*INSIDE, "span", "attributes", "events", "status", "context", "body", "start_time"),
)
