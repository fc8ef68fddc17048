"""Callers, feedback and deletion in a seeded random order, beside a plain model of what should remain."""

import random
from dataclasses import dataclass, field

import pytest

from strop.conversations import Conversation, Feedback, Journal, Response, UnknownResponse, record_feedback
from strop.forgetting import forget
from tests.conversations.talks import holding, stored

OPENINGS = ["hi", "hi", "How heavy is the Alder tent?", None]
"""None stands for words that only this caller says."""
STEPS = 120


@dataclass
class Caller:
    number: int
    user: str
    name: str
    messages: list = field(default_factory=list)
    responses: dict = field(default_factory=dict)
    """What should be stored: each response's messages."""

    @property
    def mark(self):
        return f"own{self.number}x"

    @property
    def unmistakable(self):
        return self.name or self.mark in self.messages[0]["content"]


class World:
    def __init__(self, store, seed):
        self.store, self.chance, self.journal = store, random.Random(seed), Journal(store)
        self.callers, self.votes, self.gone = [], {}, []

    def arrive(self):
        number, user = len(self.callers), self.chance.choice(["", "", "", "ann", "bob", "cy"])
        self.callers.append(Caller(number, user, self.chance.choice(["", f"chat {number}"])))
        self._say(self.callers[-1], self.chance.choice(OPENINGS))

    def talk(self, caller):
        self._say(caller, self.chance.choice(["Tell me more", None]))

    def vote(self, caller):
        name, up = self.chance.choice(list(caller.responses)), self.chance.random() < 0.5
        self.journal.flush()
        record_feedback(self.store, Feedback(response_id=name, thumb=up, comment=caller.mark))
        self.votes[name] = float(up)

    def delete(self, caller):
        """By a name, a user or a response. One that may be mistaken for another needs each of its responses."""
        ways = ["response", *(way for way in ("name", "user") if getattr(caller, way))]
        way, leaving = self.chance.choice(ways), [caller]
        if way == "user":
            leaving = [other for other in self.callers if other.user == caller.user]
            forget(self.store, user=caller.user)
        elif way == "name":
            forget(self.store, conversation=caller.name)
        elif caller.unmistakable:
            forget(self.store, response=self.chance.choice(list(caller.responses)))
        elif caller.user:
            # One user's two chats that began alike may be taken for each other.
            return
        else:
            for name in self.chance.sample(list(caller.responses), len(caller.responses)):
                forget(self.store, response=name)
        for each in leaving:
            self.gone += each.responses
            each.responses = {}
        self.check()

    def check(self):
        wanted = {name: said for caller in self.callers for name, said in caller.responses.items()}
        found = stored(self.store)
        assert {name: [*r.messages[1:], r.answer] for name, r in found.items()} == wanted
        votes = {name: vote for name, vote in self.votes.items() if name in wanted}
        assert {name: r.feedback[0].outcome for name, r in found.items() if r.feedback} == votes
        labels = self.store.query("select r.id, value from ratings left join responses r using (output_id)")
        assert sorted((row["id"], row["value"]) for row in labels) == sorted(votes.items())

    def _say(self, caller, text):
        text = text or f"My reference is {caller.mark}, turn {len(caller.messages)}."
        caller.messages += [
            {"role": "user", "content": text},
            {"role": "assistant", "content": f"Yes, {text}"},
        ]
        clock = {"role": "system", "content": f"It is 10:00:{self.chance.randrange(60):02}."}
        response = Response(len(caller.messages), f"response {caller.number} {len(caller.messages)}")
        self.journal.add(Conversation((clock, *caller.messages), (response,), caller.name, caller.user))
        caller.responses[response.id] = list(caller.messages)


@pytest.mark.parametrize("seed", range(4))
def test_what_remains_is_all_of_everyone_who_was_not_deleted_and_nothing_of_those_who_were(store, seed):
    world = World(store, seed)
    for _ in range(STEPS):
        present = [caller for caller in world.callers if caller.responses]
        if not present or world.chance.random() < 0.3:
            world.arrive()
        else:
            (act,) = world.chance.choices([world.talk, world.vote, world.delete], [5, 3, 2])
            act(world.chance.choice(present))

    world.check()
    deleted = [caller for caller in world.callers if not caller.responses]
    assert 5 < len(deleted) < len(world.callers)
    assert [caller.number for caller in deleted if holding(store, caller.mark)] == []
    with pytest.raises(UnknownResponse):
        record_feedback(store, Feedback(response_id=world.gone[0], thumb="up"))
