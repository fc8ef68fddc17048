"""LiteLLM's logging payloads and spend logs, and any other log with a request and its response in each row."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice

from strop.conversations.formats import cells
from strop.conversations.formats.bodies import exchange, options_of, read_request, with_system
from strop.conversations.formats.cells import BadRow, decoded, first, name
from strop.conversations.formats.entry import Answer, Entry, Place, Read
from strop.conversations.formats.marks import rate
from strop.conversations.formats.row import Cells
from strop.conversations.formats.source import Format, Row, Source

REDACTED = "redacted-by-litellm"
CUT = "litellm_truncated"
UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
LOOKED_AT = 500
NO_CHAT = ("embedding", "image", "speech", "transcription", "rerank", "moderation")


def _read(source: Source) -> Read:
    """LiteLLM makes up a `session_id` for each request that has none. Then the history tells the conversation."""
    rows = source.rows()
    head = list(islice(rows, LOOKED_AT))
    ids = [
        row["session_id"]
        for _, row in head
        if isinstance(row, dict) and "call_type" in row and row.get("session_id")
    ]
    made_up = (
        len(ids) > 1 and len(set(map(str, ids))) == len(ids) and all(UUID.fullmatch(str(i)) for i in ids)
    )
    names = ("conversation_id",) if made_up else ("conversation_id", "session_id")
    return source.each(partial(_request, source, names), chain(head, rows))


def _request(source: Source, groups: Sequence[str], row: Row, place: Place) -> Iterator[Entry]:
    if any(kind in name(row.get("call_type")) for kind in NO_CHAT):
        raise BadRow(f"it is a call to {row['call_type']}, and no conversation")
    bodies = (
        decoded(row.get(field)) for field in ("messages", "proxy_server_request", "request", "request_body")
    )
    body = next(filter(None, bodies), None)
    body = body.get("body", body) if isinstance(body, dict) else body
    if not body:
        raise BadRow("its messages were not logged. In LiteLLM, set store_prompts_in_spend_logs")
    asked, options = read_request(body)
    parameters = decoded(first(row, "model_parameters", "proxy_server_request"))
    if isinstance(parameters, dict):
        asked = with_system(asked, first(parameters, "system", "instructions"))
    meta = meta if isinstance(meta := decoded(row.get("metadata")), dict) else {}
    response = decoded(first(row, "response", "response_body"))
    response = response.get("body", response) if isinstance(response, dict) else response
    error = name(row.get("error_str") or (meta.get("error_information") or {}).get("error_message"))
    if isinstance(response, dict) and response.get("error"):
        error, response = error or name(response["error"]), None
    messages = exchange(asked, None if row.get("status") == "failure" else response)
    texts = [message["content"] for message in messages if isinstance(message["content"], str)]
    if REDACTED in texts:
        raise BadRow("LiteLLM redacted its messages")
    if any(CUT in each for each in texts):
        raise BadRow("LiteLLM cut its messages short. Raise MAX_STRING_LENGTH_PROMPT_IN_DB")
    entry = Entry(
        place,
        messages,
        start=len(asked),
        name=name(first(row, "id", "request_id")),
        group=name(source.cell(row, "group", *groups)),
        user=name(
            source.cell(row, "user", "end_user") or (isinstance(body, dict) and body.get("user")) or ""
        ),
        model=name(row.get("model") or (isinstance(body, dict) and body.get("model")) or ""),
        options=options_of(parameters) | options,
        at=cells.time(source.cell(row, "time", "starttime", "timestamp", "created_at")),
        errors=[error] if error else (),
    )
    if source.need == "labels" and entry.replies:
        rate(answer := Answer(()), Cells(row, source), source.layout.origin or "people")
        entry.feedback = {entry.replies[-1]: answer.ratings} if answer.ratings else {}
    yield entry


def _holds_request(row: Row) -> bool:
    body = decoded(first(row, "request", "request_body"))
    return (
        isinstance(body, dict)
        and ("messages" in body or "body" in body)
        and row.keys() & {"response", "response_body"} != set()
    )


USES = (
    *("id", "request_id", "call_type", "status", "model", "messages", "response", "error_str", "end_user"),
    *("session_id", "starttime", "model_parameters", "proxy_server_request"),
    *("request", "request_body", "response_body", "conversation_id", "timestamp", "created_at"),
)
LITELLM = Format("LiteLLM", lambda row: "call_type" in row, _read, USES)
REQUESTS = LITELLM._replace(name="requests and responses", recognises=_holds_request)
