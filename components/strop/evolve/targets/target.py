"""A text in one of the user's files: which parts may change, how they go back in, and how a model is given them.

Parts are spliced into the file's own text, so every byte outside them stays as it was. Each kind of text is a
subclass in a file of its own, which overrides what it does differently. `reading.py` chooses the kind.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from strop.behaviour import Case, Run, converse
from strop.conversations import Transcript, clipped
from strop.errors import InputError
from strop.llm import ChatModel, Request, swapped
from strop.mining import Stored
from strop.release import Edit
from strop.settings import Settings
from strop.settings.evolve import EvolveSettings
from strop.store import key

Parts = dict[str, str]
"""The texts that may change: `text` or, for tools, `tool` and `tool/parameter`."""
Span = tuple[int, int]

WHOLE = "text"
TELLING_TEXT = 200
PLACEHOLDER = re.compile(r"\{\{ *[\w.]+ *\}\}|\$?\{[A-Za-z_]\w*\}")


@dataclass
class Target(ABC):
    path: Path
    source: str
    section: str | None = None
    """The place in the file that holds the text, if that is not all of it."""

    kind: ClassVar[str]
    max_bytes: ClassVar[int] = 80_000
    size_unit: ClassVar[str] = "characters"
    reflection: ClassVar[str] = "evolve/reflect"
    """The prompt that asks for a rewrite."""
    is_program: ClassVar[bool] = False
    """Its tests run only in the sandbox, and it is never promoted automatically."""
    takes_rules: ClassVar[bool] = False
    """Whether a sentence can be added at its end."""

    def __post_init__(self) -> None:
        self.spans = self.locate()
        self.parts = {name: self.decoded(self.source[slice(*span)]) for name, span in self.spans.items()}

    # In the file.

    @abstractmethod
    def locate(self) -> dict[str, Span]:
        """Where each part is in the source. A file that is not of this kind raises InputError."""

    def decoded(self, written: str) -> str:
        return written.replace("\r\n", "\n")

    def encoded(self, part: str) -> str:
        return part.replace("\n", "\r\n") if "\r\n" in self.source else part

    def written(self, parts: Parts) -> str:
        """The whole file with these parts in it."""
        text = self.source
        for name, (start, end) in sorted(self.spans.items(), key=lambda item: item[1], reverse=True):
            if parts[name] != self.parts[name]:
                text = text[:start] + self.encoded(parts[name]) + text[end:]
        return text

    def reads_back(self, parts: Parts) -> bool:
        return replace(self, source=self.written(parts)).parts == parts

    def edit(self, parts: Parts) -> Edit | None:
        """The change that puts these parts in the file. None for a text that has no file."""
        if not self.reads_back(parts):
            raise InputError(f"{self.path} would not read back as the patched text, so it is left alone.")
        return Edit(self.path, self.source.encode(), self.written(parts).encode())

    @property
    def label(self) -> str:
        """What a transcript would call it."""
        return self.path.stem

    @property
    def name(self) -> str:
        """Its name as an asset. The hash tells apart files of one name in different folders."""
        return f"{self.label}-{key(self.path) % 16**4:04x}"

    # At work.

    def text(self, parts: Parts) -> str:
        """What the model reads."""
        return self.written(parts).removeprefix("\ufeff").replace("\r\n", "\n").strip()

    def tools(self, parts: Parts) -> tuple[dict[str, Any], ...]:
        """The tools that it offers, in OpenAI's format."""
        return ()

    def given(self, parts: Parts, case: Case) -> tuple[Case, str]:
        """The case as a model or an agent meets it, and the system text that is still to be added to it.

        A logged system message that holds the starting text gets the candidate in its place.
        """
        if messages := swapped(case.messages, self.text(self.parts), self.text(parts)):
            return case.model_copy(update={"messages": tuple(messages)}), ""
        return case, self.text(parts)

    def answer(self, model: ChatModel, settings: Settings, parts: Parts, case: Case) -> Run:
        """Calls to tools get the case's recorded results, and are never carried out."""
        case, system = self.given(parts, case)
        request = Request((), temperature=settings.evolve.temperature)
        return converse(model, case.under(system), request, settings.agent.max_turns)

    @property
    def procedure(self) -> str:
        """What a judge may hold an answer to. By its own words, a candidate could win by asking for less."""
        return self.text(self.parts)

    def category(self, case: Case) -> str:
        """No category of examples may get clearly worse, however much the rest gain."""
        return ""

    # Under search.

    def check_settings(self, settings: EvolveSettings) -> None:
        """Refuse settings under which this kind cannot be evolved."""
        return

    def around(self) -> str:
        """What the reflection model must know of the rest of the file."""
        return self.text({WHOLE: "[the text goes here]"}) if self.section else ""

    def size(self, part: str) -> int:
        return len(part)

    def room(self, name: str, limits: EvolveSettings) -> int:
        """The largest `size` of a part."""
        whole = len(self.text(self.parts))
        return max(int(whole * limits.growth), limits.short_characters) - (whole - len(self.parts[name]))

    def faults(self, name: str, part: str) -> Iterator[str]:
        """What a rewrite of a part breaks."""
        if lost := set(PLACEHOLDER.findall(self.parts[name])) - set(PLACEHOLDER.findall(part)):
            yield f"{name} lost the placeholder {min(lost)}"

    def essence(self, part: str) -> str:
        """What tells a part from a near-duplicate of it."""
        return part

    def in_context(self, name: str, part: str) -> str:
        """A part with whatever else carries its meaning."""
        return part

    # In transcripts.

    def was_used(self, transcript: Transcript) -> bool:
        opening = clipped(self.parts[WHOLE], TELLING_TEXT).removesuffix("…")
        return any(opening in " ".join(t.text.split()) for t in transcript.turns if t.role != "assistant")

    def uses(self, stored: Stored) -> Iterator[tuple[str, str, str]]:
        """A prompt, what a good answer does if that is known, and the failure if there was one."""
        if self.was_used(stored.transcript):
            found = stored.failure
            failure = f"{found.failure}. {found.root_cause} (“{found.quote}”)" if found else ""
            yield stored.transcript.task, "", failure


def one_reply(model: ChatModel, request: Request) -> Run:
    reply = model.complete(request)
    return Run(reply.text, reply.tool_calls, reply.tokens, reply.seconds, reply.finish == "length")


def trimmed(source: str, span: Span) -> Span:
    text = source[slice(*span)]
    return span[1] - len(text.lstrip()), span[0] + len(text.rstrip())
