"""What a prompt asks, apart from its system text, its clock, a greeting and "tell me more"."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from strop.conversations.records import message_text
from strop.llm import Message
from strop.store import key

GREETINGS = frozenset(
    """hi hii hello hey hiya howdy yo greetings good morning afternoon evening day there hola buenos buenas días
    tardes bonjour salut hallo guten tag morgen ciao olá oi привет здравствуйте 你好 您好""".split()  # noqa: SIM905
)
POINTERS = frozenset(
    "this these above document text article passage summarise summarize summary".split()  # noqa: SIM905
)
STOCK = (
    GREETINGS
    | POINTERS
    | frozenset(
        """a about again all also am an and another any anything are as at be bit but bye can continue could d did
        do does elaborate else example explain for further give go got great help how i if in is it just keep know
        little ll m me mean more much my need next no not now of ok okay on one or please re really right s say
        should so some sure t tell thank thanks that the then to try us very was we what when where which who why
        will with would yes you your""".split()  # noqa: SIM905
    )
)
SHORT = 1000
"""Characters. A longer message may hold passages as well as a question."""
# Scripts without spaces are cut into pieces of about a word's length.
WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\u3040-\u9fff]{1,16}")
STAMP = (
    r"(?:\d+(?:st|nd|rd|th)?|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]*"
    r"|[ap]m\b|utc|gmt|at\b|t(?=\d)|z\b)"
)
CLOCK = re.compile(
    rf"\b(?:today|date|time|now|it)(?: is|:) *(?=.{{0,40}}(?:\d[:/-]\d\d|20\d\d))(?:{STAMP}[ ,:./+-]*){{2,14}}"
    r"|\b\d{4}-\d\d-\d\d[t ]\d\d:\d\d[\d:.+-]*z?|\b\d\d?:\d\d:\d\d\b"
)
# An application that puts retrieved passages in the user's message marks the question among them.
MARKED = re.compile(
    r"^[ #*]{0,6}(?:user(?:'s)? )?(?:question|query)\**:\**\s*(.{1,1000})"
    r"|<(?:user_)?(?:query|question)>([^<]{1,1000})</",
    re.I | re.M,
)
ELSEWHERE = re.compile(
    r"\b(?:(?:this|these|the) (?:document|text|article|passage|transcript)|this (?:report|email|claim|review))s?\b"
    r"|\b(?:the|text|passages?|context|given|shown) above\b",
    re.I,
)
"""A question with these words means nothing without the text that came with it."""
ORDER = re.compile(
    r"(?!(?:i|my|we|our|how|wh\w+|is|are|do|does|can)\b)(?!.*\?).*"
    r"\b(?:this|these|the (?:following|given|provided|attached)) (?!week|month|year|morning|afternoon|evening|time)\w",
    re.I | re.S,
)
"""An application's fixed instruction about a record that it gives as system text: "Describe this business"."""
PUNCTUATION = re.compile(r"[.,!?;:¿¡。、]+(?= |$)")


class Question(NamedTuple):
    key: int
    slight: bool
    """Whether it says too little to tie a conversation to others that say the same."""
    seed: int
    """The id of its group, if it is the first of one."""


def prompt_key(text: str) -> int:
    """The same for prompts that differ only in letter case and spacing."""
    return key("prompt", _folded(text))


def question_of(messages: Sequence[Message]) -> Question:
    """The user's latest message that says something by itself. Short follow-ups belong to it."""
    opening = None
    for message in reversed(messages):
        if message["role"] == "user":
            text = message_text(message)
            words = WORD.findall(_folded(text[:2000]))
            if _says_something(words) or len(text) > 2000:
                system = _system(messages) if len(text) <= SHORT else ""
                if system and (ELSEWHERE.search(text) or (len(system) > SHORT and ORDER.match(text))):
                    return _question(f"{system}\n{text}", slight=False)
                return _question(_marked(text), slight=False)
            if opening is None or not GREETINGS.issuperset(words):
                opening = text, words
    system = _system(messages)
    if opening is None:
        return _question("\n".join(map(message_text, messages)), slight=False)
    text, words = opening
    # "Summarise this" asks about the system text.
    if system and not POINTERS.isdisjoint(words):
        return _question(f"{system}\n{text}", slight=False)
    return _question(text, slight=True)


def _says_something(words: Sequence[str]) -> bool:
    return sum(word not in STOCK for word in words) >= 2


def _system(messages: Sequence[Message]) -> str:
    return "\n".join(message_text(m) for m in messages if m["role"] in ("system", "developer"))


def _marked(text: str) -> str:
    """The question in a long message, if it is marked and can stand without the rest."""
    found = MARKED.findall(text) if len(text) > SHORT else []
    asked = "".join(found[-1]) if found else ""
    words = WORD.findall(_folded(asked))
    alone = _says_something(words) and POINTERS.isdisjoint(words) and not ELSEWHERE.search(asked)
    return asked if alone else text


def _question(text: str, slight: bool) -> Question:
    folded = _folded(text)
    plain = " ".join(PUNCTUATION.sub(" ", CLOCK.sub(" ", folded)).split())
    return Question(key("question", plain or folded), slight, key("prompt", folded))


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
