"""Langfuse's traces, observations and scores: from its pages, its API or its export to blob storage."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from strop.conversations.formats import cells
from strop.conversations.formats.bodies import (
    exchange,
    options_of,
    read_reply,
    read_request,
    tools_of,
    with_system,
)
from strop.conversations.formats.cells import BadRow, decoded, first, name, unquoted
from strop.conversations.formats.entry import Entry, Place, Rating, Read
from strop.conversations.formats.files import column_name
from strop.conversations.formats.questions import chosen
from strop.conversations.formats.source import Format, Row, Source
from strop.conversations.records import message_text

NOT_SCORES = ("input", "output", "tags", "tracetags", "comments", "toolcallnames", "observations", "scores")
USES = (
    *("id", "trace", "observations", "scores", "type", "input", "output", "model", "timestamp", "level"),
    *("traceid", "trace_id", "sessionid", "session_id", "userid", "user_id", "starttime", "start_time"),
    *("modelparameters", "model_parameters", "name", "value", "string_value", "stringvalue", "comment"),
)


@dataclass
class _Survey:
    """What one pass shows. A score may be in another file than the answer that it is about."""

    scores: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    """By the id of their observation, or else of their trace."""
    last: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The start and id of each trace's last generation, which gave its answer."""
    sessions: dict[str, tuple[str, str]] = field(default_factory=dict)

    def read(self, row: Row, _: Place) -> Iterable[Entry]:
        for item in _items(row):
            self._add(item)
        return ()

    def _add(self, item: Row) -> None:
        if _is_score(item):
            self._score(item)
            return
        own, trace = name(item.get("id")), name(item.get("traceid"))
        if _is_generation(item) and item.get("input"):
            self.last[trace] = max(self.last.get(trace, ("", "")), (name(item.get("starttime")), own))
        elif not trace and first(item, "sessionid", "userid"):
            self.sessions[own] = name(item.get("sessionid")), name(item.get("userid"))
        for score in decoded(item.get("scores")) or ():
            if isinstance(score, dict):
                self._score({"traceid": trace or own} | _plain(score))
        # A table's export has a column for each score's name, which holds a list.
        for column, cell in item["as saved"].items():
            values = decoded(cell) if column.replace("_", "") not in NOT_SCORES else None
            if isinstance(values, list) and all(isinstance(v, int | float | str) for v in values):
                self.scores[own] += [{"name": column, "value": value} for value in values]

    def _score(self, score: Row) -> None:
        kept = (
            "id",
            "name",
            "value",
            "stringvalue",
            "datatype",
            "source",
            "comment",
            "authoruserid",
            "timestamp",
        )
        listed = self.scores[name(first(score, "observationid", "traceid"))]
        if not score.get("id") or all(score["id"] != other.get("id") for other in listed):
            listed.append({key: score.get(key) for key in kept})


def _read(source: Source) -> Read:
    survey = _Survey()
    deque(source.each(survey.read), 0)
    scores = [score for listed in survey.scores.values() for score in listed]
    names = list(dict.fromkeys(name(score["name"]) for score in scores))
    wanted = chosen(source, names, "score")
    source.findings.used.add(column_name(wanted or ""))
    values = {_value(score) for score in scores if score["name"] == wanted}
    thumbs = "thumb" in source.layout.columns or (
        not source.layout.scale and all(cells.code(v, source.layout.codes) in cells.THUMBS for v in values)
    )
    placed: set[str] = set()
    if wanted:
        _find_answers(source, survey)

    def ratings(*ids: str) -> Iterator[Rating]:
        placed.update(key for key in ids if key in survey.scores)
        for score in (
            score for key in ids for score in survey.scores.get(key, ()) if score["name"] == wanted
        ):
            value, judged = _value(score), score.get("source") == "EVAL"
            worded = thumbs or (isinstance(value, str) and value[-1:].isalpha())
            yield Rating(
                cells.thumb(value, str(wanted), source.layout.codes) if worded else None,
                None if worded else cells.number(value, str(wanted)),
                name(score.get("comment")),
                name(score.get("authoruserid")),
                source.layout.origin or ("judge" if judged else "people"),
                cells.time(score.get("timestamp")),
            )

    def read(row: Row, place: Place) -> Iterator[Entry]:
        for item in _items(row):
            own, trace = name(item.get("id")), name(item.get("traceid") or item.get("id"))
            # A trace's generations hold what the model really saw. Without them, it speaks for itself.
            root = not item.get("traceid") or not item.get("parentobservationid")
            speaks = trace not in survey.last and root and not _is_score(item)
            if (speaks or _is_generation(item)) and (entry := _entry(source, item, place)):
                session, user = survey.sessions.get(trace, ("", ""))
                entry.group, entry.user = entry.group or session, entry.user or user
                final = speaks or survey.last.get(trace, ("", ""))[1] == own
                if entry.replies and (found := list(ratings(*dict.fromkeys((own, trace if final else own))))):
                    entry.feedback = {entry.replies[-1]: found}
                yield entry

    yield from source.each(read)
    if lost := sum(s["name"] == wanted for key in survey.scores.keys() - placed for s in survey.scores[key]):
        note = f"{lost:,} scores are about no answer in these files. Import them together with their traces."
        source.findings.notes[note] = None


def _find_answers(source: Source, survey: _Survey) -> None:
    """A trace's score is about its output. Its last generation may be another thing, such as a title or a guard."""
    shown: dict[str, int] = {}
    given: dict[tuple[str, int], tuple[str, str]] = {}

    def note(row: Row, _: Place) -> Iterator[Entry]:
        for item in _items(row):
            own, trace = name(item.get("id")), name(item.get("traceid") or item.get("id"))
            if trace in survey.scores and item.get("output"):
                with suppress(BadRow):
                    said = hash(message_text(read_reply(unquoted(item["output"]))[-1]).strip())
                    if _is_generation(item):
                        given[trace, said] = max(
                            given.get((trace, said), ("", "")), (name(item.get("starttime")), own)
                        )
                    elif not item.get("parentobservationid"):
                        shown.setdefault(trace, said)
        return iter(())

    deque(source.each(note), 0)
    survey.last |= {trace: given[trace, said] for trace, said in shown.items() if (trace, said) in given}


def _entry(source: Source, item: Row, place: Place) -> Entry | None:
    row = {key: unquoted(value) for key, value in item["as saved"].items()}
    request, reply = source.cell(row, "prompt", "input"), source.cell(row, "output", "output")
    if request is None:
        raise BadRow("it has no input")
    request, tools = _without_tools(decoded(request) if _is_spelled(request) else request)
    asked, options = read_request(request)
    if isinstance(response := decoded(reply), dict) and response.get("object") == "response":
        asked, options = with_system(asked, response.get("instructions")), options_of(response) | options
    return Entry(
        place,
        exchange(asked, reply),
        start=len(asked),
        name=name(item.get("id")),
        group=name(source.cell(row, "group", "sessionid", "session_id")),
        user=name(source.cell(row, "user", "userid", "user_id")),
        model=name(first(item, "model", "providedmodelname")),
        options=options_of(item.get("modelparameters")) | options | ({"tools": tools} if tools else {}),
        at=cells.time(first(item, "starttime", "timestamp")),
        errors=[name(item.get("statusmessage")) or "error"] if item.get("level") == "ERROR" else (),
    )


def _is_spelled(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(("{", "["))


def _without_tools(request: Any) -> tuple[Any, list[Row]]:
    """Through LangChain, each tool that was offered is logged as a message."""
    if not isinstance(request, list):
        return request, []
    offers = [
        m
        for m in request
        if isinstance(m, dict) and isinstance(m.get("content"), dict) and "function" in m["content"]
    ]
    return [m for m in request if m not in offers], tools_of([m["content"] for m in offers])


def _items(row: Row) -> Iterator[Row]:
    """The trace, observations and scores in a row."""
    trace = _plain(row["trace"] if isinstance(row.get("trace"), dict) and not _is_score(_plain(row)) else row)
    yield trace
    inside = [*(row.get("observations") or ()), *(trace.get("observations") or () if "trace" in row else ())]
    found = {each["id"]: _plain(each) for each in inside if isinstance(each, dict)}
    for each in sorted(found.values(), key=lambda each: name(each.get("starttime"))):
        yield {"traceid": trace.get("id")} | each
    if "trace" in row:
        yield from (_plain(score) for score in row.get("scores") or ())


def _plain(item: Row) -> Row:
    """`traceId` and `trace_id` are both `traceid`."""
    saved = {column_name(key): value for key, value in item.items()}
    return {key.replace("_", ""): value for key, value in saved.items()} | {"as saved": saved}


def _value(score: Row) -> Any:
    worded = score.get("datatype") in ("CATEGORICAL", "BOOLEAN")
    return first(score, "stringvalue", "value") if worded else first(score, "value", "stringvalue")


def _is_generation(item: Row) -> bool:
    return str(item.get("type")).strip().upper() == "GENERATION"


def _is_score(item: Row) -> bool:
    valued = first(item, "value", "stringvalue") is not None
    return valued and "name" in item and "traceid" in item and not item.get("input")


def _recognises(row: Row) -> bool:
    if "observations" in row and ("trace" in row or "projectid" in row):
        return True
    item = _plain(row)
    marks = item.keys() & {"projectid", "bookmarked", "htmlpath", "parentobservationid"}
    traced = {"id", "name", "input", "output"} <= item.keys() and row.keys() & {
        "sessionid",
        "userid",
        "traceid",
    }
    return bool(("input" in item and (marks or traced or _is_generation(item))) or _is_score(item))


LANGFUSE = Format("Langfuse", _recognises, _read, USES)
