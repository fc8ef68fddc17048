"""Take secrets out of a text that goes to a report, or to a model that the caller did not send it to.

Kingfisher's rules know some 490 services' keys by their form. It has none for a value that only its name gives away,
such as a password, or for a key that was cut short, so the patterns here add those.
"""

import re
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

MARK = "[REDACTED]"
NAME = (
    r"(?:(?:pass(?:word|wd|phrase)|token|credentials?|(?<=[_.-])(?:pass|pwd?)|(?-i:\bPASS(?==)|(?<=[A-Z\d]_)KEY)"
    r"|(?:api|access|secret|private|account|auth|client|master|license|signing|encryption)[_-]?key|secret)"
    r"(?:[_-](?:key|base|value|id|prod|production|staging|dev|\d+)){0,2})"
)
NAMED = "pass|pw|secret|token|key|credential"
SECRET_KEY = re.compile(rf"(?:{NAME}|authorization|cookie)$", re.I)
GAP = r"[ \t]{0,40}"
# What code and templates have where a value would be.
NO_VALUE = r"(?![$<{\[=(-]|(?:str|string|int|bool|none|null|true|false)(?![^\s,;)])|[\w.]{1,100}[(\[])"
# Postgres and JSON refuse these.
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# A token starts a word, so that `task-management-system` is not an `sk-` key. In JSON held as text, a word
# may also start after a spelled-out line break.
START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))"
TOKENS = {
    "sk-": r"sk-(?=[\w-]{0,200}[0-9A-Z])[\w-]{16,}|sk-[a-z]{20,}",
    "k_live|k_test": r"[sr]k_(?:live|test)_\w{12,}",
    "ghp_|gho_|ghu_|ghs_|ghr_|github_pat|glpat": r"gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}",
    "xox|xapp": r"xox[abeprs]-[\w-]{10,}|xapp-\d[\w-]{10,}",
    "akia|asia": r"(?:AKIA|ASIA)[0-9A-Z]{16}",
    "aiza|ya29": r"AIza[\w-]{30,}|ya29\.[\w-]{20,}",
    "hf_|npm_|gsk_|r8_": r"(?:hf|npm|gsk|r8)_[A-Za-z0-9]{24,}",
    "xai-|pplx-|tvly-|pypi-": r"(?:xai|pplx|tvly)-[A-Za-z0-9]{24,}|pypi-Ag[\w-]{30,}",
    "sg.|:aa": r"SG\.[\w-]{16,64}\.[\w-]{16,}|(?:bot)?\d{8,10}:AA[\w-]{30,}",
    "eyj": r"eyJ[\w-]{8,2000}\.[\w-]{8,8000}\.[\w-]*",
}
# Each pattern's first group is kept. Looking for its hints first spares most texts the search.
PATTERNS = [
    (hints.split("|"), re.compile(pattern, flags))
    for hints, pattern, flags in [
        ("private key", r"()-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\Z)", re.S),
        ("://", r"(://[^\s:/@]{0,200}:)[^\s/\"']{1,200}(?=@)", 0),
        ("hooks", r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]+", 0),
        *((hints, rf"(){START}(?:{pattern})", 0) for hints, pattern in TOKENS.items()),
        ("authorization", r"(authorization[\\\"']*:[ \\\"']*(?:basic|bearer|token) +)[\w.~+/=-]+", re.I),
        ("bearer", r"(\bbearer +)(?=[\w.~+/-]{0,200}\d)[\w.~+/=-]{12,}", re.I),
        ("cookie", r"(cookie[\\\"']*:[ \\\"']*)[^\s=\"']{1,200}=[^\r\n\\\"']+", re.I),
        ("curl", r"( (?:-u|--user) +[\"']?[^\s:]{1,100}:)[^\s\"']+", 0),
        (NAMED, rf"({NAME}[\\\"'\]]*{GAP}(?::=|=>|[:=]){GAP}\\?([\"'`]))(?:(?!\\?\2).){{1,500}}", re.I),
        (NAMED, rf"({NAME}{GAP}[:=]{GAP}|--{NAME} ){NO_VALUE}[^\s\\\"'`&]{{6,}}", re.I),
        ("pass|pw", rf"((?:pass(?:word|wd|phrase)|_pass|_pwd){GAP}[:=]{GAP}){NO_VALUE}[^\s\\\"'`&]+", re.I),
        ("password is", r"(password is:? +[\"']?)(?=\S{0,100}[\d_!@#$%^&*]\S|\S{0,100}\d)[^\s\"']{6,}", re.I),
    ]
]
# The 15 or 16 digits of a payment card, as the large issuers begin them, and not part of a longer number or name.
CARD = re.compile(
    r"(?<![\w.-])(?:3[47]\d\d[ -]?\d{6}[ -]?\d{5}|(?:[46]\d|5[1-5]|2[2-7])\d\d(?:[ -]?\d{4}){3})(?![.-]?\w)"
)


def redact(text: str) -> str:
    text, lowered = UNSTORABLE.sub("\ufffd", text), text.lower()
    found = {finding.secret for finding in _scanner().scan(text) if finding.visible} if text else set()
    for hints, pattern in PATTERNS:
        if any(hint in lowered for hint in hints):
            text = pattern.sub(rf"\1{MARK}", text)
    for secret in sorted(filter(None, found), key=len, reverse=True):
        text = text.replace(secret, MARK)
    return CARD.sub(lambda number: MARK if _passes_luhn(number[0]) else number[0], text)


def redact_values(value: Any) -> Any:
    """Every text in some JSON, and whole any text whose key names a secret."""
    if isinstance(value, dict):
        return {
            redact(name): MARK if SECRET_KEY.search(name) and isinstance(inner, str) else redact_values(inner)
            for name, inner in value.items()
        }
    if isinstance(value, list):
        return [redact_values(inner) for inner in value]
    return redact(value) if isinstance(value, str) else value


def _passes_luhn(number: str) -> bool:
    digits = map(int, filter(str.isdigit, reversed(number)))
    return sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits)) % 10 == 0


@cache
def _scanner() -> "Scanner":
    """It works offline. Its rules take some seconds to compile, once, and are then kept in the user's cache."""
    from kingfisher_sdk import Scanner

    return Scanner(base64=False)
