"""The text in a reflection model's reply, without whatever the model said around it."""

import re
from contextlib import suppress

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json

from strop.evolve.search.constraints import Breach
from strop.evolve.targets.prompt import FRONT_MATTER
from strop.evolve.targets.target import WHOLE, Parts
from strop.llm import Reply, read_structure

NAMED = re.compile(r"<text name=[\"']([^\"']+)[\"']>(.*?)</text>", re.S)
TAGGED = re.compile(r"<text(?: [^>]*)?>(.*)</text>", re.S)
FENCED = re.compile(r"\A(.*?)^(`{3,})(?:markdown|md|text|jinja|python)?\n(.*)\n\2$(.*)\Z", re.S | re.M)
GREETING = re.compile(
    r"\A\W*(?:sure|certainly|of course|okay|here(?:['’]s| is| are)|below is|i(?:['’]ve| have) (?:re|up|ad))"
    r"[^\n]*\n+(?:-{3,}\n+)?",
    re.I,
)
FAREWELL = re.compile(
    r"\n+(?:-{3,}\n+)?\W*(?:(?:i )?hope (?:this|that|it)|let me know|feel free to (?:ask|let|adjust)|good luck"
    r"|would you like me|(?:this|the|my) (?:new|rewrit\w+|revis\w+|updated) )[^\n]*\Z",
    re.I,
)
WHOLE_SENTENCES = re.compile(r".*(?:[^\s\d][.!?](?=\s|\Z)|[。！？\n])", re.S)


class Rule(BaseModel):
    rule: str = Field(description="the rule, as a command to the assistant")


class Rewrite(BaseModel):
    text: str = Field(description="the whole new text")


class Named(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    text: str


class Rewrites(BaseModel):
    rewrites: list[Named] = Field(description='only those that change, each as {"name": …, "text": …}')


def proposed(parts: Parts, reply: Reply, rule: bool = False) -> Parts | Breach:
    """The parts with the reply's change in them, or why there is none. `rule` is what was asked for."""
    if list(parts) != [WHOLE]:
        return _named(parts, reply)
    old, (text, is_rule) = parts[WHOLE], _said(reply)
    text = _unwrapped(text.replace("\r\n", "\n").strip(), old)
    if is_rule is None:
        is_rule = rule and not _shares_lines(text, old)
    if reply.finish == "length":
        # What it did finish is worth a try, unless it may have stopped before the end of the old text.
        text = found[0].strip() if (found := WHOLE_SENTENCES.match(text)) else ""
        text = text if is_rule or len(text) >= len(old) else ""
    if not text:
        return Breach("unfinished", "the reply was empty or cut short")
    return {WHOLE: f"{old}\n\n{text}" if is_rule else text}


def _said(reply: Reply) -> tuple[str, bool | None]:
    """A server that enforces no structure lets a model answer in tags or in plain words."""
    if whole := read_structure(reply, Rewrite):
        return whole.text, False
    if added := read_structure(reply, Rule):
        return added.rule, True
    if begun := re.search(r'\{\s*"(?:rule|text)"\s*:.*', reply.text, re.S):
        with suppress(ValueError):
            match from_json(begun[0], allow_partial="trailing-strings") if reply.finish == "length" else None:
                case {"rule": str(text)}:
                    return text, True
                case {"text": str(text)}:
                    return text, False
        return "", None
    if tagged := TAGGED.search(reply.text):
        return tagged[1], False
    return "" if reply.text.startswith(('{"', "{\n")) else reply.text, None


def _named(parts: Parts, reply: Reply) -> Parts | Breach:
    if reply.finish == "length" or not reply.text:
        return Breach("unfinished", "the reply was empty or cut short")
    found = read_structure(reply, Rewrites)
    named = {each.name: each.text for each in found.rewrites} if found else dict(NAMED.findall(reply.text))
    if not named or named.keys() - parts.keys():
        return Breach("structure", f"only these can change: {', '.join(parts)}")
    return parts | {
        name: _unwrapped(text.replace("\r\n", "\n").strip(), parts[name]) for name, text in named.items()
    }


def _unwrapped(text: str, old: str) -> str:
    """Without a greeting, a farewell or a fence around it all. What the old text itself holds is none of those."""
    if fenced := FENCED.match(text):
        before, _, inside, after = (part.strip() for part in fenced.groups())
        remarks = f"{before}\n{after}"
        brief = "\n\n" not in before and "```" not in remarks
        wraps = not remarks.strip() or _shares_lines(inside, old) or GREETING.match(f"{before}\n")
        if brief and wraps and not _shares_lines(remarks, old) and not old.startswith("```"):
            text = inside
    for remark in (GREETING, FAREWELL):
        if (found := remark.search(text)) and found[0].strip()[:20] not in old:
            text = remark.sub("", text, count=1)
    return FRONT_MATTER.sub("", text.strip()).strip()


def _shares_lines(text: str, old: str) -> bool:
    return any(line.strip() in text for line in old.splitlines() if re.search(r"\w", line))
