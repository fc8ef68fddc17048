"""A system prompt in a text or Markdown file, or one section of it."""

import re
from itertools import accumulate, pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

from strop.errors import InputError
from strop.evolve.targets.target import WHOLE, Span, Target, trimmed

FRONT_MATTER = re.compile(r"\A\ufeff?\s*---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.S | re.M)
# A prompt's XML tags are not HTML, so the headings inside them count. A rule under a line makes no heading.
MARKDOWN = MarkdownIt("commonmark", {"html": False}).disable("lheading")


class Heading(NamedTuple):
    title: str
    level: int
    start: int
    end: int


class SystemPrompt(Target):
    kind = "prompt"
    takes_rules = True

    def locate(self) -> dict[str, Span]:
        front = FRONT_MATTER.match(self.source)
        body = front.end() if front else int(self.source.startswith("\ufeff")), len(self.source)
        start, end = trimmed(self.source, self._section_span(self.section) if self.section else body)
        if start >= end:
            under = f" under {self.section}" if self.section else ""
            raise InputError(f"{self.path} has no text to evolve{under}.")
        return {WHOLE: (start, end)}

    def _section_span(self, section: str) -> Span:
        """The text under a Markdown heading, or inside an XML tag."""
        source, wanted, found = self.source, section.strip("#<> ").casefold(), headings(self.source)
        spans = [
            (own.end, next((h.start for h in found[i + 1 :] if h.level <= own.level), len(source)))
            for i, own in enumerate(found)
            if own.title.casefold() == wanted
        ]
        tag = re.escape(wanted)
        spans += [match.span(1) for match in re.finditer(rf"<{tag}>(.*?)</{tag}>", source, re.S | re.I)]
        if len(spans) != 1:
            names = ", ".join([h.title for h in found] + re.findall(r"</([\w-]+)>", source)) or "none"
            raise InputError(
                f"{self.path} has {len(spans) or 'no'} sections named {section}. It has: {names}."
            )
        return spans[0]


def headings(text: str) -> list[Heading]:
    """Those outside code, quotations and lists."""
    starts = [0, *accumulate(map(len, re.findall(r"[^\r\n]*(?:\r\n?|\n|\Z)", text)))]
    return [
        Heading(title.content, len(opening.markup), starts[opening.map[0]], starts[opening.map[1]])
        for opening, title in pairwise(MARKDOWN.parse(text.removeprefix("\ufeff")))
        if opening.type == "heading_open" and opening.map and not opening.level
    ]


def leaves_fence_open(text: str) -> bool:
    """An open fence swallows whatever follows it."""
    return MARKDOWN.parse(f"{text}\n\nafter")[-1].type == "fence"
