"""Write conversations to the store in bulk. Each message is stored once, and a second writing adds nothing."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from strop.conversations.conversation import Conversation, Response, Source, parted
from strop.conversations.filing import Filed, Filing, History, histories, system_key
from strop.conversations.opinions import keep_rivals, save_opinions
from strop.conversations.packing import message_row, pack, runs, storable, stored_name, unpack
from strop.conversations.questions import question_of
from strop.conversations.records import kept, message_text
from strop.conversations.splits import Asking, Grouping, logged_in, settle, split_of
from strop.llm import content_text
from strop.store import Connection, Store, key

SHORT_NAME = 16
"""A file's name for a conversation may be `1` or `chat_07`, which another file gives to a stranger's."""
RESPONSE_COLUMNS = """id, goal_id, conversation_id, import_id, conversation, caller, history, tail, system_key, path,
    context, difference, model, protocol, finish, versions, arms, sharpening, extra_tokens, seconds, created_at,
    question, group_id, split"""


@dataclass
class Written:
    added: int = 0
    duplicates: int = 0
    ids: list[int | None] = field(default_factory=list)
    """For each one given, the conversation that it is filed in. None if it was deleted before, and so left out."""
    paths: list[list[int]] = field(default_factory=list)
    """For each one given, which of that conversation's messages it is. `read_paths` gives them back."""
    responses: list[list[Response]] = field(default_factory=list)
    """For each one given, its responses with the ids that they are stored under."""
    new: list[bool] = field(default_factory=list)


def save_conversations(
    store: Store,
    conversations: Sequence[Conversation],
    connection: Connection | None = None,
    source: Source = "imported",
    import_id: int | None = None,
) -> Written:
    """Store them in order. A caller that gives its own transaction ends it with `settle`."""
    if connection is None:
        with store.transaction() as connection:
            written = save_conversations(store, conversations, connection, source, import_id)
            settle(connection)
            return written
    entries = [_Entry.of(store.goal_id, conversation, source) for conversation in conversations]
    _file(connection, entries, source)
    batch = _Batch(connection, store.goal_id, source, import_id)
    filed = [entry for entry in entries if entry.id is not None]
    batch.open(filed)
    new = [entry.id is not None and batch.add(entry) for entry in entries]
    batch.write()
    store.add_goal(connection, wait=False)
    responses = [response for entry in filed for response in entry.responses]
    save_opinions(store, connection, {r.id: r.feedback for r in responses if r.feedback})
    keep_rivals(store, connection, [response.id for response in responses if response.rivals])
    ids, given = [entry.id for entry in entries], [entry.responses for entry in entries]
    return Written(sum(new), len(filed) - sum(new), ids, [entry.path for entry in entries], given, new)


def undo_conversations(connection: Connection, import_id: int) -> int:
    """Take back what one import added. Returns how many conversations that leaves empty, and so deletes."""
    for sql in (
        """delete from prompts where conversation_id is not null and id in (
               select prompt_id from responses r join outputs o on o.id = output_id where r.import_id = %(id)s)""",
        "delete from responses where import_id = %(id)s",
        # A later import's responses may go on from this one's messages.
        """delete from messages m where import_id = %(id)s and not exists (
               select from responses r, generate_series(1, cardinality(path), 2) i
               where r.conversation_id = m.conversation_id and position - path[i] between 0 and path[i + 1] - 1)""",
        """update messages m set import_id = (
               select min(import_id) from responses r, generate_series(1, cardinality(path), 2) i
               where r.conversation_id = m.conversation_id and position - path[i] between 0 and path[i + 1] - 1)
           where import_id = %(id)s""",
    ):
        connection.execute(sql, {"id": import_id})
    sql = """delete from conversations c where source = 'imported'
             and not exists (select from messages where conversation_id = c.id)"""
    return connection.execute(sql).rowcount


def text_key(text: str) -> int:
    """By which a message that was deleted is known again."""
    return key("text", text)


@dataclass
class _Entry:
    given: Conversation
    responses: list[Response]
    histories: dict[int, History]
    caller: int
    own_id: int
    """Its id, unless it turns out to go on from another."""
    id: int | None = None
    filed: Filed = field(default_factory=Filed)
    path: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, goal_id: int, given: Conversation, source: Source) -> "_Entry":
        name, user = stored_name(given.name), stored_name(given.user)
        given = replace(given, messages=tuple(map(kept, given.messages)), name=name, user=user)
        caller = key(source, given.user)
        found = histories(goal_id, given.messages, caller)
        responses = [Response(i) for i in found] if given.responses is None else list(given.responses)
        responses.sort(key=lambda response: response.position)
        if source != "served":
            whose = (goal_id, caller, given.agent, given.name, system_key(given.messages))
            for i, response in enumerate(responses):
                own = key(*whose, response.id, response.at, found[response.position].whole)
                responses[i] = replace(response, id=f"{source}-{own % 2**64:016x}")
        if given.name:
            vague = source != "served" and len(given.name) < SHORT_NAME
            opening = [message_text(m) for m in given.messages if vague and m["role"] == "user"][:1]
            if source == "mined":
                # It may be named only for its file and row.
                opening = [message_text(m) for m in parted(given.messages)[1][:2]]
            own_id = key(goal_id, caller, given.agent, given.name, *opening)
        else:
            own_id = key(goal_id, caller, responses[0].id if responses else given.messages)
        return cls(given, responses, found, caller, own_id)

    @property
    def names(self) -> list[str]:
        """The ids of responses whose conversation it shares."""
        return [response.id for response in self.responses] + [storable(self.given.after)] * bool(
            self.given.after
        )

    @property
    def earlier(self) -> int | None:
        """The position of the last answer that was given before its own responses."""
        start = self.responses[0].position if self.responses else 0
        return max((position for position in self.histories if position < start), default=None)


def _file(connection: Connection, entries: Sequence[_Entry], source: Source) -> None:
    """Give each entry its conversation, and leave it only the responses that are not stored."""
    sql = """select r.* from unnest(%s::text[]) wanted, lateral (
                 select id, conversation_id from responses where id = wanted offset 0) r"""
    rows = connection.execute(sql, [[name for entry in entries for name in entry.names]])
    stored = {row["id"]: row["conversation_id"] for row in rows}
    marks = [_marks(entry, source) for entry in entries]
    sql = "select key from forgotten where key = any(%b::int8[])"
    gone = {row["key"] for row in connection.execute(sql, [[k for own in marks for k in own]])}
    nameless = [(e, e.earlier) for e in entries if not e.given.name]
    filing = Filing(connection, ((e.histories[at], e.caller) for e, at in nameless if at is not None))
    for entry, own in zip(entries, marks, strict=True):
        if not gone.isdisjoint(own):
            continue
        entry.id = next((stored[name] for name in entry.names if name in stored), None)
        if entry.id is None and not entry.given.name and (at := entry.earlier) is not None:
            said = entry.given.messages[: at + 1]
            entry.filed = filing.find(said, entry.histories[at], entry.caller, bool(entry.given.user))
            entry.id = entry.filed.conversation
        entry.id = entry.own_id if entry.id is None else entry.id
        for response in entry.responses:
            if response.id not in stored:
                filing.note(entry.id, entry.histories[response.position], entry.caller)
                stored[response.id] = entry.id


def _marks(entry: _Entry, source: Source) -> list[int]:
    """The keys in `forgotten` that keep it out. A caller who is served again is logged again."""
    marks = [key(response.id) for response in entry.responses]
    if source != "served":
        marks.append(entry.own_id)
    if source == "mined":
        marks += [text_key(content_text(message.get("content"))) for message in entry.given.messages]
    return marks


@dataclass
class _Thread:
    """What the store holds of a conversation."""

    size: int
    history: int | None
    path: list[int]
    last_at: datetime
    positions: dict[int, int]
    responses: set[str]
    context: int
    packed: bytes | None
    """Its latest context, whose number is `context`."""
    changed: bool = False


class _Batch:
    def __init__(self, connection: Connection, goal_id: int, source: Source, import_id: int | None) -> None:
        self.connection, self.goal_id, self.source, self.import_id = connection, goal_id, source, import_id
        self.now = datetime.now(UTC)
        self.threads: dict[int, _Thread] = {}
        self.messages: list[tuple[Any, ...]] = []
        self.contexts: list[tuple[Any, ...]] = []
        self.responses: list[tuple[Any, ...]] = []
        self.askings: list[Asking] = []

    def open(self, entries: Sequence[_Entry]) -> None:
        """Make the conversations that are new and lock them all, in one step, so that no deletion comes between."""
        first = {entry.id: entry for entry in reversed(entries)}
        rows = [
            (
                *(e.id, e.given.name, e.given.user, storable(e.given.agent), e.filed.follows),
                *(e.filed.doubt and f"{{{','.join(map(str, e.filed.doubt))}}}", self._times(e)[0]),
            )
            for e in first.values()
        ]
        if not rows:
            return
        self.connection.execute(
            """insert into conversations (goal_id, source, import_id, id, name, end_user, agent, follows, doubt,
                                          started_at, last_at)
               select %s, %s, %s, id, name, end_user, agent, follows, doubt::int8[], at, at
               from unnest(%s::int8[], %s::text[], %s::text[], %s::text[], %s::int8[], %s::text[], %s::timestamptz[])
                    as given (id, name, end_user, agent, follows, doubt, at)
               order by id on conflict (id) do update set size = 0 where false""",
            [self.goal_id, self.source, self.import_id, *map(list, zip(*rows, strict=True))],
        )
        ids = list(first)
        sql = """select c.*, m.keys, m.positions, x.number, x.packed,
                        array(select id from responses where conversation_id = c.id) as responses
                 from unnest(%b::int8[]) wanted,
                 lateral (select id, size, history, path, last_at from conversations where id = wanted offset 0) c,
                 lateral (select array_agg(key) as keys, array_agg(position) as positions
                          from messages where conversation_id = c.id) m
                 left join lateral (select number, packed from contexts where conversation_id = c.id
                                    order by number desc limit 1) x on true"""
        for row in self.connection.execute(sql, [ids], binary=True):
            positions = dict(zip(row["keys"] or (), row["positions"] or (), strict=True))
            stored = (row["size"], row["history"], row["path"], row["last_at"])
            self.threads[row["id"]] = _Thread(
                *stored, positions, set(row["responses"]), row["number"] or 0, row["packed"]
            )

    def add(self, entry: _Entry) -> bool:
        """Queue what is new in it, and say whether anything was."""
        assert entry.id is not None
        thread, messages = self.threads[entry.id], entry.given.messages
        start = len(parted(messages)[0]) if entry.responses else 0
        before = len(self.messages) + len(self.responses)
        seen: Counter[tuple[Any, ...]] = Counter()
        path = []
        for row in map(message_row, messages[start:]):
            seen[row] += 1
            if (k := key(*row, seen[row])) not in thread.positions:
                thread.positions[k], thread.size = thread.size, thread.size + 1
                self.messages.append((entry.id, k, self.import_id, thread.positions[k], *row))
            path.append(thread.positions[k])
        entry.path, times = runs(path), self._times(entry)
        for response, at in zip(entry.responses, times, strict=False):
            if response.id not in thread.responses:
                self._add_response(entry, response, runs(path[: response.position + 1 - start]), at)
        if new := len(self.messages) + len(self.responses) > before:
            thread.path, thread.last_at, thread.changed = entry.path, max(thread.last_at, *times), True
        return new

    def write(self) -> None:
        grouping = Grouping.load(self.connection, self.askings)
        placements = [grouping.add(asking, split_of(asking.seed)) for asking in self.askings]
        grouping.write(self.connection)
        responses = [
            (*row, asking.question.key, *placement)
            for row, asking, placement in zip(self.responses, self.askings, placements, strict=True)
        ]
        for target, rows in {
            "messages": self.messages,
            "contexts": self.contexts,
            f"responses ({RESPONSE_COLUMNS})": responses,
        }.items():
            if rows:
                with self.connection.cursor().copy(f"copy {target} from stdin") as copy:
                    for row in rows:
                        copy.write_row(row)
        self.connection.cursor().executemany(
            "update responses set split = null where question = %s and conversation_id = %s and split is not null",
            grouping.strays(),
        )
        self.connection.cursor().executemany(
            "update conversations set size = %s, history = %s, path = %s::int4[], last_at = %s where id = %s",
            [(t.size, t.history, t.path, t.last_at, k) for k, t in self.threads.items() if t.changed],
        )

    def _add_response(self, entry: _Entry, response: Response, path: list[int], at: datetime) -> None:
        assert entry.id is not None
        thread, asked = self.threads[entry.id], entry.given.messages[: response.position]
        history, turn = entry.histories[response.position], response.turn
        thread.responses.add(response.id)
        thread.history = history.whole
        context = {
            "system": parted(asked)[0],
            "options": response.options,
            "sent": None if response.system is None else [kept(message) for message in response.system],
            "template": response.template,
            "rivals": [(rival.text, rival.source) for rival in response.rivals],
        }
        difference = self._difference(entry.id, json.dumps(context, default=str).encode())
        ids = (response.id, self.goal_id, entry.id, self.import_id, storable(turn.conversation))
        place = (entry.caller, *history, system_key(asked), path, thread.context, difference)
        made = map(storable, (response.model, response.protocol, response.finish))
        under = (json.dumps(turn.versions), json.dumps(turn.arms), response.sharpening, response.extra_tokens)
        self.responses.append((*ids, *place, *made, *under, response.seconds, at))
        question = question_of(asked)
        self.askings.append(Asking(question, logged_in(entry.id), entry.id, question.seed))

    def _difference(self, conversation_id: int, context: bytes) -> bytes:
        """From the conversation's latest context. One that has little in common with that becomes the latest."""
        thread = self.threads[conversation_id]
        if thread.packed is not None:
            difference = pack(context, unpack(thread.packed))
            if len(difference) <= 100 + len(thread.packed) // 16:
                return difference
        thread.context, thread.packed = thread.context + 1, pack(context)
        self.contexts.append((conversation_id, thread.context, thread.packed))
        return b""

    def _times(self, entry: _Entry) -> list[datetime]:
        """Of each response, or else of the conversation. One that is not given follows the one before."""
        times: list[datetime] = []
        for at in [response.at for response in entry.responses] or [None]:
            at = at or (times[-1] + timedelta(microseconds=1) if times else entry.given.at or self.now)
            times.append(at if at.tzinfo else at.replace(tzinfo=UTC))
        return times
