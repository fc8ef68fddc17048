"""Groups and their splits. A group holds a question wherever it recurs, with the conversations that asked it.

A conversation belongs to one group. What it asks beyond that is a stray: stored, but not learned from or tested on.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from strop.conversations.questions import Question, prompt_key, question_of
from strop.conversations.records import Prompt, Split
from strop.store import Connection, Store, key, lock

SHARES = (0.65, 0.15)
COMMON = 8
"""A question that more conversations than this have asked no longer draws them into its group."""
STRAY = "none"


class Placement(NamedTuple):
    group_id: int
    split: Split


class Asking(NamedTuple):
    question: Question
    conversation: int | None
    subject: int
    """What becomes a stray, if the question and the conversation end in different groups."""
    seed: int
    spelling: int | None = None
    """The key of the prompt's whole text."""


def split_of(group_id: int, shares: tuple[float, float] = SHARES) -> Split:
    """Where a new group goes, given the shares of train and validation."""
    position = group_id % 10_000 / 10_000
    return "train" if position < shares[0] else "validation" if position < sum(shares) else "test"


@dataclass
class Grouping:
    """Questions and conversations with their groups: those that are stored, and those added since."""

    known: dict[int, Placement] = field(default_factory=dict)
    askers: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    asked: dict[int, dict[tuple[int, int], int]] = field(default_factory=lambda: defaultdict(dict))
    """Conversation -> (question, subject) -> group."""
    new_keys: dict[int, Placement] = field(default_factory=dict)
    new_askings: list[tuple[int, int, int, int]] = field(default_factory=list)

    @classmethod
    def load(cls, connection: Connection, askings: Sequence[Asking]) -> "Grouping":
        grouping = cls()
        keys = {k for a in askings for k in (a.question.key, a.conversation, a.spelling) if k is not None}
        keys |= {_first(a.conversation) for a in askings if a.conversation is not None}
        sql = """select s.* from unnest(%b::int8[]) k, lateral (
                     select key, group_id, split from splits where key = k order by number limit 1) s"""
        for row in connection.execute(sql, [list(keys)], binary=True):
            grouping.known[row["key"]] = Placement(row["group_id"], row["split"])
        if tied := [a for a in askings if a.conversation is not None]:
            sql = """select q, conversation from unnest(%b::int8[]) q, lateral (
                         select distinct conversation from askings where question = q
                         order by conversation limit %s) a"""
            seen = list({a.question.key for a in tied} & grouping.known.keys())
            for row in connection.execute(sql, [seen, COMMON + 1], binary=True):
                grouping.askers[row["q"]].add(row["conversation"])
            sql = """select a.* from unnest(%b::int8[]) c, lateral (
                         select * from askings where conversation = c offset 0) a"""
            for row in connection.execute(sql, [list({a.conversation for a in tied})], binary=True):
                grouping.asked[row["conversation"]][row["question"], row["subject"]] = row["group_id"]
        return grouping

    def add(self, asking: Asking, split: Split) -> Placement:
        """The question's group. `split` is where the group goes, if it is new."""
        question, conversation = asking.question, asking.conversation
        keys = [question.key] if asking.spelling is None else [question.key, asking.spelling]
        found = next((self.known[k] for k in keys if k in self.known), None)
        home = None if conversation is None else self.known.get(conversation)
        placement = found or home or Placement(asking.seed, split)
        if conversation is not None:
            if not question.slight:
                self.askers[question.key].add(conversation)
                if (question.key, asking.subject) not in self.asked[conversation]:
                    self.asked[conversation][question.key, asking.subject] = placement.group_id
                    self.new_askings.append((conversation, question.key, asking.subject, placement.group_id))
            if not found or not (question.slight or len(self.askers[question.key]) > COMMON):
                keys.append(conversation)
            elif not question.slight:
                keys.append(_first(conversation))
        for k in keys:
            if k not in self.known:
                self.known[k] = self.new_keys[k] = placement
        return placement

    def strays(self) -> set[tuple[int, int]]:
        """The question and the subject of each."""
        return {
            asking
            for conversation, asked in self.asked.items()
            if (home := self.known.get(conversation) or self.known.get(_first(conversation)))
            for asking, group_id in asked.items()
            if group_id != home.group_id
        }

    def write(self, connection: Connection) -> None:
        if self.new_keys:
            with connection.cursor().copy("copy splits (key, group_id, split) from stdin") as copy:
                for k, placement in self.new_keys.items():
                    copy.write_row((k, *placement))
        if self.new_askings:
            with connection.cursor().copy("copy askings from stdin") as copy:
                for row in self.new_askings:
                    copy.write_row(row)


def place(
    store: Store,
    prompts: Sequence[Prompt],
    shares: tuple[float, float] = SHARES,
    connection: Connection | None = None,
) -> list[Placement | None]:
    """Each prompt's group and split, or None for a stray."""
    if connection is None:
        with store.transaction() as connection:
            lock(connection, "splits")
            placements = place(store, prompts, shares, connection)
            settle(connection)
            return placements
    placed = place_prompts(connection, store.goal_id, prompts, shares)
    return [None if stray else placement for _, placement, stray in placed]


def place_prompts(
    connection: Connection, goal_id: int, prompts: Sequence[Prompt], shares: tuple[float, float] = SHARES
) -> list[tuple[int, Placement, bool]]:
    """Each prompt's question, its placement, and whether it is a stray."""
    askings = [_asking(prompt, goal_id) for prompt in prompts]
    grouping = Grouping.load(connection, askings)
    placements = [grouping.add(asking, split_of(asking.seed, shares)) for asking in askings]
    grouping.write(connection)
    if strays := {subject for _, subject in grouping.strays()}:
        sql = "update prompts set split = %s where id = any(%s) and split <> %s"
        connection.execute(sql, [STRAY, list(strays), STRAY])
    return [(a.question.key, p, a.subject in strays) for a, p in zip(askings, placements, strict=True)]


def settle(connection: Connection) -> None:
    """End a transaction that placed prompts. Writers place side by side, and the later one's clashes are strays."""
    lock(connection, "splits")
    connection.execute(
        """with lost as (
               delete from splits own using splits other
               where own.writer = pg_current_xact_id_if_assigned() and other.key = own.key
                 and other.writer is distinct from own.writer
                 and (other.group_id, other.split) <> (own.group_id, own.split)
               returning own.key, own.group_id),
           labelled as (
               update prompts set split = %s
               where exists (select from lost) and (question, group_id) in (select * from lost))
           update responses set split = null
           where exists (select from lost) and (question, group_id) in (select * from lost)""",
        [STRAY],
        prepare=False,
    )


def count_untestable(store: Store, prompts: Sequence[Prompt]) -> int:
    """How many of these prompts ask what a training or validation split holds."""
    distinct = {prompt.text: _asking(prompt, store.goal_id) for prompt in prompts}.values()
    with store.transaction() as connection:
        known = Grouping.load(connection, list(distinct)).known
    found = [known.get(asking.question.key) or known.get(asking.spelling or 0) for asking in distinct]
    return sum(placement.split != "test" for placement in found if placement)


def logged_in(conversation_id: int) -> int:
    """The key of a conversation's responses."""
    return key("log", conversation_id)


def labelled_in(conversation_id: int) -> int:
    """The key of a conversation's labels. Its other turns teach nothing, so they do not decide its labels' group."""
    return key("labels", conversation_id)


def _asking(prompt: Prompt, goal_id: int) -> Asking:
    question = question_of(prompt.chat())
    if prompt.conversation is not None:
        return Asking(question, labelled_in(prompt.conversation), prompt.id(goal_id), question.seed)
    spelling = prompt_key(prompt.text) if prompt.messages else question.seed
    group = key("group", prompt.group) if prompt.group else None
    return Asking(question, group, prompt.id(goal_id), spelling if group is None else group, spelling)


def _first(conversation: int) -> int:
    """The key of a conversation's first common question, which is its group until it asks a rarer one."""
    return ~conversation
