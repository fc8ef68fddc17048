"""A table with one message in each row, as a chat application's database or Open Assistant's export has them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from strop.conversations.formats import cells, columns
from strop.conversations.formats.cells import Ambiguous, first, name
from strop.conversations.formats.entry import Answer, Entry, Place, Read
from strop.conversations.formats.marks import message_ratings, ranked
from strop.conversations.formats.messages import CONTENT, SPEAKER, is_message, read_messages
from strop.conversations.formats.row import PARTS
from strop.conversations.formats.source import Format, Row, Rows, Source, branch

GROUPS = ("group", *columns.OTHER_NAMES["group"], "message_tree_id", "conversationid", "sessionid", "chatid")
IDS, PARENTS = (
    ("message_id", "messageid", "id"),
    ("parent_id", "parent_message_id", "parentmessageid", "parentid"),
)
TIMES = ("time", *columns.OTHER_NAMES["time"], "createdat")
LOOKED_AT = 1000


def _read(source: Source) -> Read:
    _refuse_unnamed(source)
    return source.each(lambda row, place: _entries(source, row["rows"], place), _gathered(source))


def _group(source: Source, row: Row) -> str:
    return name(source.cell(row, "group", *GROUPS))


def _refuse_unnamed(source: Source) -> None:
    """Rows that no known column groups are one conversation, unless another column seems to."""
    rows = [row for _, row in islice(source.rows(), LOOKED_AT) if isinstance(row, dict)]
    if "group" in source.layout.columns or any(_group(source, row) for row in rows):
        return
    for column in rows[0]:
        values = [name(row.get(column)) for row in rows]
        if columns.NAMES_A_CHAT.search(column) and all(values) and 1 < len(set(values)) < len(values) * 0.9:
            cause = f"its rows are messages, and {column} may say which conversation each is in"
            raise source.stop(Place(source.path), Ambiguous(cause, "--column", f"group={column}"))


def _gathered(source: Source) -> Rows:
    """Each conversation's rows as one. Conversations may be interleaved, so a first pass finds where each ends."""

    def grouped() -> Iterator[tuple[int, str, Place, Row]]:
        group = ""
        for number, (place, row) in enumerate(source.rows()):
            group = (isinstance(row, dict) and _group(source, row)) or group
            yield number, group, place, row  # type: ignore[misc]

    ends = {group: number for number, group, _, _ in grouped()}
    waiting: dict[str, list[tuple[Place, Row]]] = defaultdict(list)
    source.findings.used.add("rows")
    for number, group, place, row in grouped():
        if isinstance(row, dict):
            source.findings.note(row)
            waiting[group].append((place, row))
        else:
            yield place, row
        if ends[group] == number and (own := waiting.pop(group, None)):
            yield own[0][0], {"rows": [row for _, row in own]}


def _entries(source: Source, rows: list[Row], place: Place) -> Iterator[Entry]:
    times = [cells.time(source.cell(row, "time", *TIMES)) for row in rows]
    if all(times) and times[0] > times[-1]:  # type: ignore[operator]
        rows, times = rows[::-1], times[::-1]
    group = _group(source, rows[0])
    users = (name(source.cell(row, "user", *columns.OTHER_NAMES["user"])) for row in rows)
    user = next(filter(None, users), "")
    nodes = {name(first(row, *IDS)): row | {"parent": name(first(row, *PARENTS))} for row in rows}
    replies: dict[str, list[Row]] = defaultdict(list)
    for node in nodes.values():
        replies[node["parent"]].append(node)

    def path(leaf: str) -> list[Row]:
        return [nodes[key] for key in branch(nodes, leaf, "parent")]

    tree = len(nodes) == len(rows) and not nodes.keys().isdisjoint(replies)
    for own in (path(key) for key in nodes if key not in replies) if tree else [rows]:
        entry = Entry(
            place, read_messages(own), name=group or source.path.stem, group=group, user=user, at=times[0]
        )
        entry.feedback = message_ratings(own, source)
        yield entry
    for parent, rivals in replies.items() if tree and source.need == "labels" else ():
        answers = [Answer(read_messages([row])) for row in rivals]
        if parent in nodes and all(answer.text for answer in answers):
            source.findings.used.add("rank")
            if votes := ranked([cells.number(row.get("rank"), "rank") for row in rivals], ""):
                yield Entry(place, read_messages(path(parent)), answers, votes, group=group)


def _recognises(row: Row) -> bool:
    return (
        any(speaker in row for speaker in SPEAKER)
        and not any(name in row for name in PARTS)
        and (is_message(row) or row.get("role") == "session_meta")
    )


MESSAGE_ROWS = Format(
    "one message a row",
    _recognises,
    _read,
    (
        *SPEAKER,
        *CONTENT,
        "tool_calls",
        "tool_call_id",
        *GROUPS,
        *IDS,
        *PARENTS,
        *TIMES,
        *columns.OTHER_NAMES["user"],
    ),
)
