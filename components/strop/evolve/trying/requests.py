"""The requests that a try replays: logged ones or a file's, with any answers that the user made themselves."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from strop.conversations import Entry, Logged, Need, Prompt, logged, prompt_key, read_entries
from strop.errors import InputError
from strop.llm import Message, last_said
from strop.release import Example
from strop.store import Store, key

RECENT = timedelta(days=30)
PER_QUESTION = 2
"""A question that recurs says little more each time."""
SEARCHED = 5000
"""How many of the latest responses are searched for the question that one of the user's answers is to."""
IN_USE = "in use"


@dataclass(frozen=True)
class Asked:
    prompt: Prompt
    """The request as it first came. A judge reads this, and never the text under test."""
    messages: Sequence[Message]
    group: str
    options: Mapping[str, Any] = field(default_factory=dict)
    protocol: Any = "openai"
    model: str | None = None
    """The model that it was served by, if strop served it."""
    answers: Mapping[str, str] = field(default_factory=dict)
    """Those that need no model, by the name of their version."""
    turn: Any = field(default_factory=threading.Lock, repr=False, compare=False)

    @classmethod
    def of(cls, found: Logged) -> "Asked":
        model = found.model if found.source == "served" else None
        return cls(found.prompt, found.sent, str(found.group), found.options, found.protocol, model or None)

    @property
    def text(self) -> str:
        return self.prompt.text

    def chat(self) -> Sequence[Message]:
        return self.messages

    def saying(self, messages: Sequence[Message]) -> "Asked":
        return replace(self, messages=messages)

    @property
    def about(self) -> str:
        """The text whose deletion also deletes the recorded replies."""
        return self.text if self.prompt.conversation else last_said(self.messages)

    @property
    def example(self) -> Example["Asked"]:
        return Example(self, self.prompt, self.group, self._slice())

    def _slice(self) -> str:
        if self.messages[-1]["role"] == "tool":
            return "tool results"
        if self.options.get("tools"):
            return "requests with tools"
        if self.options.get("response_format") or self.options.get("format"):
            return "requests with a schema"
        return "later turns" if any(m["role"] == "assistant" for m in self.messages) else "first turns"


@dataclass(frozen=True)
class Answered:
    text: str
    asked: Asked
    """The request as this version got it."""
    tokens: int | None = None
    seconds: float | None = None
    cut: bool = False
    """It met the limit on tokens. The caller would have got it so, and it is graded so."""

    @property
    def failure(self) -> str | None:
        return "it ran out of tokens before it began" if self.cut and not self.text else None


def pinned(store: Store, try_id: int) -> datetime:
    """The time up to which this try reads the log: that of its first run in the last week, or else now."""
    store.query("delete from tries where began_at < now() - interval '7 days'")
    return store.query("select coalesce(max(began_at), now()) as at from tries where id = %s", [try_id])[0][
        "at"
    ]


def pin(store: Store, try_id: int, until: datetime) -> None:
    store.query("insert into tries values (%s, %s) on conflict do nothing", [try_id, until])


def unpin(store: Store, try_id: int) -> None:
    store.query("delete from tries where id = %s", [try_id])


def from_log(store: Store, limit: int, until: datetime | None = None) -> list[Asked]:
    """A draw from the last month of traffic, or from all of it if that is too little. The latest comes first."""
    if not (latest := logged(store, limit=1, until=until)):
        raise InputError(
            "No requests are logged yet. Send your application's through `strop serve`, bring old logs in with "
            "`strop import`, or give a file of them with --examples."
        )
    for since in (latest[0].at - RECENT, None):
        drawn = logged(store, since=since, until=until, limit=limit, sample=True, per_group=PER_QUESTION)
        if len(drawn) == limit:
            break
    return [
        Asked.of(each) for each in sorted(drawn, key=lambda each: each.at, reverse=True) if each.replayable
    ]


def from_file(path: Path) -> list[Asked]:
    return list({asked.text: asked for asked, _ in _rows(path, "prompts")}.values())


def with_answers(store: Store, files: Mapping[str, Path]) -> list[Asked]:
    """The requests that every file answers, each file under its version's name.

    A row is matched to the latest logged request with the same messages, or the same question. That request's
    own answer is then the one in use, unless a file has that name.
    """
    known = {
        text: each
        for each in logged(store, limit=SEARCHED)[::-1]
        for text in (last_said(each.messages), Prompt.of(each.messages).text, each.prompt.text)
    }
    found: dict[str, Asked] = {}
    for name, path in files.items():
        for asked, row in _rows(path, "answers"):
            if len(row.answers) != 1:
                raise InputError(f"{row.place}: it needs one answer, in a column named `output`.")
            if match := known.get(Prompt.of(asked.messages).text):
                asked = replace(Asked.of(match), answers={IN_USE: match.output.text})
            asked = found.get(asked.text, asked)
            found[asked.text] = replace(asked, answers={**asked.answers, name: row.answers[0].text})
    if not (shared := [asked for asked in found.values() if asked.answers.keys() >= files.keys()]):
        raise InputError(f"No request is answered in each of {', '.join(map(str, files.values()))}.")
    return shared


def drawn(requests: Sequence[Asked], limit: int) -> list[Asked]:
    return sorted(requests, key=lambda asked: key(asked.text))[:limit]


def _rows(path: Path, need: Need) -> Iterator[tuple[Asked, Entry]]:
    for row in (request for entry in read_entries(path, need=need) for request in entry.requests()):
        group = row.group or str(prompt_key(row.prompt.text))
        yield Asked(row.prompt, row.messages, group, row.options), row
