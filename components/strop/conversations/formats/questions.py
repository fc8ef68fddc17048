"""Tools that keep several named scores or questions: which one says how good an answer is."""

import re
from collections.abc import Collection

from strop.conversations.formats.cells import Ambiguous
from strop.conversations.formats.entry import Place
from strop.conversations.formats.files import column_name
from strop.conversations.formats.source import Source

FROM_USERS = re.compile(r"feedback|thumb", re.I)
MORE_IS_BETTER = re.compile(
    r"(?<![a-z])(help|like|good|quality|correct|accura|rating|rate|score|star|satisf|relevan|useful|overall"
    r"|vote|csat|pref|pick|best|better|rank|choice|label|user|feedback|thumb)",
    re.I,
)
MORE_IS_WORSE = re.compile(
    r"toxic|halluc|harm|error|bias|risk|unsafe|frustr|disagree|(?<![a-z])(not?|bad)\b", re.I
)


def chosen(source: Source, names: Collection[str], ours: str, pair: bool = False) -> str | None:
    """The one that the user named, or the only one that can be meant."""
    asked = next(
        (source.layout.columns[n] for n in ("preferred", "score", "thumb") if n in source.layout.columns),
        None,
    )
    if source.need != "labels" or asked == () or not (names or asked):
        return None
    listed = ", ".join(names) or "none"
    if asked:
        if found := next((name for name in names if column_name(name) == column_name(asked[0])), None):
            return found
        cause = f"it has no label named {asked[0]}. It has {listed}"
    else:
        likely = [name for name in names if FROM_USERS.search(name)] or list(names)
        if len(likely) == 1 and (
            pair or (MORE_IS_BETTER.search(likely[0]) and not MORE_IS_WORSE.search(likely[0]))
        ):
            others = [name for name in names if name != likely[0]]
            left = f" It leaves out {', '.join(others)}." if others else ""
            source.findings.notes[f"The label is {likely[0]}.{left}"] = None
            return likely[0]
        cause = (
            f"its labels are {listed}. Say which tells how good an answer is, or add --column {ours}=none. "
            "Where less is better, also give the worst score and the best, as in --scale 1-0"
        )
    example = min(names, key=lambda name: not MORE_IS_BETTER.search(name), default="none")
    raise source.stop(Place(source.path), Ambiguous(cause, "--column", f"{ours}={example}"))
