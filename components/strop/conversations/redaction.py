"""Take secrets out of a transcript, before it is stored or shown to any model."""

import re
from dataclasses import replace
from typing import Any

from strop.conversations.transcript import Transcript
from strop.llm import Call

MARK = "[REDACTED]"
SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)|secret|token|(?:api|access|secret|private|account)[_-]?key|credentials?)"
)
NAMED = "passw|passp|secret|token|key|credential"
SECRET_KEY = re.compile(rf"(?:{SECRET_NAME}|authorization|cookie)$", re.I)
# Postgres and JSON refuse these.
UNSTORABLE = re.compile("[\0\ud800-\udfff]")

# A token starts a word, so that `task-management-system` is not an `sk-` key. In JSON held as text, a word
# may also start after a spelled-out line break.
START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))"
TOKENS = [
    r"sk-(?=[\w-]{0,200}[0-9A-Z])[\w-]{16,}|sk-[a-z]{20,}",
    r"[sr]k_(?:live|test)_\w{12,}",
    r"gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}",
    r"xox[abeprs]-[\w-]{10,}|xapp-\d[\w-]{10,}",
    r"(?:AKIA|ASIA)[0-9A-Z]{16}",
    r"AIza[\w-]{30,}|ya29\.[\w-]{20,}",
    r"(?:hf|npm|gsk|r8)_[A-Za-z0-9]{24,}|(?:xai|pplx|tvly)-[A-Za-z0-9]{24,}|pypi-Ag[\w-]{30,}",
    r"SG\.[\w-]{16,64}\.[\w-]{16,}",
    r"eyJ[\w-]{8,2000}\.[\w-]{8,8000}\.[\w-]*",
    r"(?:bot)?\d{8,10}:AA[\w-]{30,}",
]
# Each pattern's first group is kept. Looking for its hints first spares most texts the search.
PATTERNS = [
    (hint, re.compile(pattern, flags))
    for hint, pattern, flags in [
        ("private key", r"()-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\Z)", re.S),
        ("://", r"(://[^\s:/@]{0,200}:)[^\s/\"']{1,200}(?=@)", 0),
        ("hooks", r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]+", 0),
        ("", rf"(){START}(?:{'|'.join(TOKENS)})", 0),
        ("authorization", r"(authorization[\\\"']*:[ \\\"']*(?:basic|bearer|token) +)[\w.~+/=-]+", re.I),
        ("bearer", r"(\bbearer +)(?=[\w.~+/-]{0,200}\d)[\w.~+/=-]{12,}", re.I),
        ("curl", r"( (?:-u|--user) +[\"']?[^\s:]{1,100}:)[^\s\"']+", 0),
        (NAMED, rf"({SECRET_NAME}[\\\"']* ?[:=] ?\\?([\"']))(?:(?!\\?\2).){{1,500}}", re.I),
        (NAMED, rf"({SECRET_NAME}(?: ?=|: ) ?|--{SECRET_NAME} )(?![$<{{\[=-])[^\s\\\"'&]{{6,}}", re.I),
        ("password is", r"(password is:? +[\"']?)(?=\S{0,100}[\d_!@#$%^&*]\S|\S{0,100}\d)[^\s\"']{6,}", re.I),
    ]
]


def redact(text: str) -> str:
    text, lowered = UNSTORABLE.sub("\ufffd", text), text.lower()
    for hints, pattern in PATTERNS:
        if any(word in lowered for word in hints.split("|")):
            text = pattern.sub(rf"\1{MARK}", text)
    return text


def redacted(transcript: Transcript) -> Transcript:
    turns = tuple(
        replace(turn, text=redact(turn.text), calls=tuple(map(_call, turn.calls)))
        for turn in transcript.turns
    )
    logged = tuple(map(redact, transcript.logged))
    return replace(transcript, name=redact(transcript.name), turns=turns, logged=logged)


def _call(call: Call) -> Call:
    return replace(
        call, name=redact(call.name), arguments=_values(call.arguments), output=redact(call.output)
    )


def _values(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            redact(name): MARK if SECRET_KEY.search(name) and isinstance(inner, str) else _values(inner)
            for name, inner in value.items()
        }
    if isinstance(value, list):
        return [_values(inner) for inner in value]
    return redact(value) if isinstance(value, str) else value
