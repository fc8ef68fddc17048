"""A row's labels: votes on a pair, scores, thumbs, ranks and comments."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from strop.conversations.formats import cells, columns
from strop.conversations.formats.cells import BadRow, first, name
from strop.conversations.formats.entry import Answer, Entry, Rating, Vote
from strop.conversations.formats.files import column_name
from strop.conversations.formats.layout import root
from strop.conversations.formats.messages import read_messages
from strop.conversations.formats.row import Cells, Unknown, candidates
from strop.conversations.formats.source import Findings, Source
from strop.conversations.records import Origin

UNRATED_ELO = 750
MAX_RANKED = 16
IN_A_MESSAGE = ("thumb", "thumbs", "rating", "score", "feedback")


def label(entry: Entry, given: Cells, kind: str) -> None:
    if kind == "chosen":
        entry.votes = [Vote("a", name(given["rater"]))]
    elif kind == "pair":
        _pair(entry, given)
    elif kind == "rated":
        rate(entry.answers[0], given, entry.origin)
    elif kind == "set":
        rows, apart = candidates(given), replace(given.source, findings=Findings())
        for answer, row in zip(entry.answers, rows, strict=True):
            own = Cells(row, apart)
            rate(answer, own, entry.origin, first(row, "beside", "overall_score", "reward"))
            answer.source = name(first(row, "source", "model"))
            for rating in answer.ratings:
                rating.rater = rating.rater or name(given["rater"])
        ranks = [cells.number(row.get("rank"), "rank") for row in rows]
        if not any(answer.ratings for answer in entry.answers):
            entry.votes = ranked(ranks, name(given["rater"]))
        if rows and not entry.votes and not entry.answers[0].ratings:
            given.source.findings.seen |= {k: v for k, v in rows[0].items() if k not in columns.KNOWN}


def _pair(entry: Entry, given: Cells) -> None:
    sides = {given.found.get(f"output_{side}"): side for side in "ab"}
    sides |= {column_name(paths[0]): s for s in "ab" if (paths := given.layout.columns.get(f"output_{s}"))}
    # A vote may name the winner's column, or its model.
    models = {cells.code(given.row[n], {}): n[-1] for n in ("model_a", "model_b") if given.row.get(n)}
    codes = {m: s for m, s in models.items() if m not in cells.SLOTS and len(models) == 2}
    codes |= {spelled: s for theirs, s in sides.items() if theirs for spelled in _spellings(theirs)}
    codes |= given.layout.codes
    votes = [(rater, cells.preferred(value, codes)) for rater, value in given.by_rater("preferred")]
    entry.votes = [Vote(vote, rater) for rater, vote in votes if vote]
    for answer, side in zip(entry.answers, "ab", strict=True):
        answer.source = name(given.row.get(f"model_{side}"))
        given.used.add(f"model_{side}")
        if not entry.votes and (score := cells.number(given[f"score_{side}"], "score")) is not None:
            answer.ratings = [Rating(score=score, rater=name(given["rater"]), origin=entry.origin)]
    if entry.votes or any(answer.ratings for answer in entry.answers):
        return
    if "preferred" in given or "score_a" in given:
        raise BadRow("preferred is empty")
    raise Unknown(given.row, "preferred")


def _spellings(column: str) -> tuple[str, str]:
    """`answer1` is also `Answer 1`."""
    stem = column[:-1].rstrip("_")
    return f"{stem}{column[-1:]}", f"{stem}_{column[-1:]}"


def ranked(ranks: Sequence[float | None], rater: str) -> list[Vote]:
    """A ranking, in which 1 is the best, is a vote on each of its pairs."""
    places = [(i, rank) for i, rank in enumerate(ranks) if rank is not None]
    if len(places) > MAX_RANKED:
        raise BadRow(f"it ranks {len(places)} answers, and the limit is {MAX_RANKED}")
    return [
        Vote("a" if first < second else "b" if second < first else "tie", rater, (i, j))
        for (i, first), (j, second) in combinations(places, 2)
    ]


def rate(answer: Answer, given: Cells, origin: Origin, score: Any = None) -> None:
    codes, ratings = given.layout.codes, []
    given = _opened(given)
    comment = name(given["comment"])
    scores = given.by_rater("score")
    if score is not None and not any(value is not None for _, value in scores):
        scores = [("", score)]
    for rater, value in scores:
        if isinstance(value, bool) or (isinstance(value, str) and _names_thumb(value, codes)):
            ratings.append(Rating(cells.thumb(value, "score", codes), rater=rater, origin=origin))
        elif (number := cells.number(value, "score")) is not None:
            ratings.append(Rating(score=number, rater=rater, origin=origin))
    theirs = "+".join(given.layout.columns.get("thumb", ())) or given.found.get("thumb", "thumb")
    for nth, (rater, value) in enumerate(given.by_rater("thumb")):
        if theirs == "feedback" and " " in name(value) and not _names_thumb(value, codes):
            comment = comment or value
        elif (thumb := cells.thumb(value, theirs, codes)) is not None:
            if nth < len(ratings) and ratings[nth].rater == rater and ratings[nth].thumb is None:
                ratings[nth].thumb = thumb
            else:
                ratings.append(Rating(thumb, rater=rater, origin=origin))
    if comment:
        ratings = ratings or [Rating(rater=name(given["rater"]), origin=origin)]
        ratings[0].comment = comment
    elo = cells.number(given["elo"], "elo")
    answer.source, answer.ratings, answer.elo = (
        name(given["source"]),
        ratings,
        None if elo == UNRATED_ELO else elo,
    )
    answer.enabled = cells.thumb(given["enabled"], "enabled", {})


def message_ratings(written: Sequence[Any], source: Source) -> dict[int, Sequence[Rating]]:
    """Ratings that stand in a conversation's own messages, by position among them once they are read."""
    found: dict[int, Sequence[Rating]] = {}
    asked = {root(path) for ours in ("score", "thumb") for path in source.layout.columns.get(ours, ())}
    for i, item in enumerate(written if source.need == "labels" else ()):
        if isinstance(item, dict) and any(item.get(n) not in (None, "") for n in (*IN_A_MESSAGE, *asked)):
            messages = read_messages(written[: i + 1])
            if messages and messages[-1]["role"] == "assistant":
                rate(answer := Answer(()), Cells(item, source), source.layout.origin or "people")
                found |= {len(messages) - 1: answer.ratings} if answer.ratings else {}
    return found


def _opened(given: Cells) -> Cells:
    """`feedback` may be an object, with the thumb or the score and a comment inside."""
    if "thumb" in given.layout.columns or not isinstance(inner := cells.decoded(given["thumb"]), dict):
        return given
    inner = {column_name(key): value for key, value in inner.items()}
    inner.setdefault("comment", first(inner, "text", "reason"))
    if not columns.found_in(tuple(inner)).keys() & {"score", "thumb"}:
        if (value := first(inner, "value", "vote", "type")) is None and inner.keys() != {"comment"}:
            raise BadRow(
                f"its feedback is an object with {columns.described(inner)}. Add --column thumb=PATH"
            )
        inner["score"] = value
    return Cells({k: v for k, v in given.row.items() if k != given.found["thumb"]} | inner, given.source)


def _names_thumb(value: Any, codes: Any) -> bool:
    spelled = cells.code(value, codes)
    return spelled in cells.THUMBS and not spelled[-1:].isdigit()
