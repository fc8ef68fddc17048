"""Users' Markdown, code and JSON as safe HTML, with differences and search terms marked."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache

import nh3
from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

LONGEST = 40_000
"""A longer text is shown as it is, and unmarked, so that no page waits for it."""
# A tag, an entity, a number, a word or a sign. Scripts without spaces go by the character.
PIECE = re.compile(r"<[^>]*>|&#?\w+;|\d+(?:[.,]\d+)+|[^\W\u3040-\u9fff]+|\s+|.", re.DOTALL)
UNRELATED_PIECES, LEAST_SHARED = 120, 0.25
TAGS = "p br hr a em strong s code pre span mark ul ol li blockquote table thead tbody tr th td h1 h2 h3 h4 h5 h6"
CLEANER = nh3.Cleaner(
    tags=set(TAGS.split()),
    attributes={"a": {"href"}, "ol": {"start"}, "span": {"class"}},
    url_schemes={"http", "https", "mailto"},
    url_relative="deny",
    link_rel="noopener noreferrer nofollow",
)


def markdown(text: str) -> Markup:
    return _cleaned(_rendered(text))


def side_by_side(first: str, second: str) -> tuple[Markup, Markup]:
    """Both as `markdown` gives them, with their differences marked."""
    return _contrasted(_rendered(first), _rendered(second))


def held_against(sentence: str, passage: str) -> Markup:
    """As plain text, with the words marked that the passage lacks."""
    known = set(PIECE.findall(str(escape(passage.lower()))))
    pieces = PIECE.findall(str(escape(sentence)))
    new = {i for i, piece in enumerate(pieces) if piece[0].isalnum() and piece.lower() not in known}
    return _marked(pieces, new)


def edits(before: str, after: str) -> list[tuple[str, Markup]]:
    """The lines that were `removed` or `added`, a few that were `kept` around them, and each `gap` between."""
    old, new = before.splitlines(), after.splitlines()
    found: list[tuple[str, Markup]] = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes():
        found += [("gap", Markup("⋯"))] * bool(group[0][1])
        for change, *ends in group:
            texts = [escape("\n".join(lines)) for lines in (old[slice(*ends[:2])], new[slice(*ends[2:])])]
            removed, added = _contrasted(*texts) if change == "replace" else texts
            found += [("kept" if change == "equal" else "removed", removed)] * (change != "insert")
            found += [("added", added)] * (change in ("insert", "replace"))
    return found


def highlighted(text: str, terms: Iterable[str]) -> Markup:
    """Plain text, with each term marked."""
    pattern = "|".join(map(re.escape, sorted(terms, key=len, reverse=True)))
    parts = re.split(f"({pattern})", text, flags=re.IGNORECASE) if pattern else [text]
    return Markup().join(
        Markup("<mark>{}</mark>").format(part) if i % 2 else part for i, part in enumerate(parts)
    )


def _contrasted(first: str, second: str) -> tuple[Markup, Markup]:
    """Two pieces of HTML, with the words marked that the other lacks, unless that is nearly all of them."""
    if len(first) + len(second) > 2 * LONGEST:
        return _cleaned(first), _cleaned(second)
    pieces = [PIECE.findall(str(text)) for text in (first, second)]
    places = [[i for i, piece in enumerate(own) if piece[0] != "<" and not piece.isspace()] for own in pieces]
    words = [[own[i] for i in at] for own, at in zip(pieces, places, strict=True)]
    runs = [
        run for run in SequenceMatcher(None, words[0], words[1]).get_matching_blocks() if _anchors(run, words)
    ]
    total = sum(map(len, words))
    if total > UNRELATED_PIECES and 2 * sum(run[2] for run in runs) < LEAST_SHARED * total:
        return _cleaned(first), _cleaned(second)
    shared = [{at[run[side] + i] for run in runs for i in range(run[2])} for side, at in enumerate(places)]
    left, right = (_marked(own, set(at) - same) for own, at, same in zip(pieces, places, shared, strict=True))
    return left, right


def _anchors(run: Sequence[int], words: list[list[str]]) -> bool:
    """One word that two different sentences happen to share only breaks up the mark."""
    first, second, size = run
    return size > 1 or first == second == 0 or (first + size, second + size) == tuple(map(len, words))


def _marked(pieces: list[str], differing: set[int]) -> Markup:
    text = "".join(f"<mark>{piece}</mark>" if i in differing else piece for i, piece in enumerate(pieces))
    return _cleaned(re.sub("</mark>( *)<mark>", r"\1", text))


def _cleaned(html: str) -> Markup:
    return Markup(CLEANER.clean(html))


def _rendered(text: str) -> str:
    if len(text) > LONGEST:
        return f'<span class="text">{escape(text)}</span>'
    with suppress(ValueError, RecursionError):
        if text.lstrip().startswith(("{", "[")) and "\n" not in text.strip():
            value = json.loads(text)
            # Only its layout may change: not a repeated key, nor how a number is spelled.
            spread = json.dumps(value, indent=2, ensure_ascii=False)
            text = spread if "".join(spread.split()) == "".join(text.split()) else text
        if isinstance(json.loads(text), dict | list):
            return f"<pre><code>{_coloured(text.encode(errors='replace').decode(), 'json')}</code></pre>"
    return _parser().render(text.encode(errors="replace").decode())


@cache
def _parser() -> MarkdownIt:
    """HTML stays text, and a picture becomes a link, so nothing loads from outside."""
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True, "highlight": _coloured})
    return parser.enable(["table", "strikethrough"]).disable(["image", "reference"])


def _coloured(code: str, language: str, _: str = "") -> str:
    try:
        return highlight(code, get_lexer_by_name(language), _formatter())
    except ClassNotFound:
        return ""


@cache
def _formatter() -> HtmlFormatter:
    return HtmlFormatter(nowrap=True, classprefix="code-")
