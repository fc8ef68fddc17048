"""What a file holds, in the words of an import's summary and of its preview."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from strop.conversations import (
    Entry,
    Findings,
    Layout,
    Output,
    Prompt,
    Record,
    SetAside,
    message_text,
    scan_entries,
    unfit,
)
from strop.errors import InputError
from strop.labels.scales import Scale, Scales

MAX_REASONS = 100
PREVIEWED_ROWS = 20
PREVIEWED_ENTRIES = 2000


@dataclass
class Holds:
    conversations: int = 0
    pairs: int = 0
    """Votes between two answers, with the ties."""
    ties: int = 0
    scores: int = 0
    """With Elo ratings."""
    thumbs: int = 0
    comments: int = 0
    unlabelled: int = 0
    """Answers that have none of those."""

    @property
    def labels(self) -> int:
        return self.pairs + self.scores + self.thumbs

    def add(self, entry: Entry) -> None:
        self.pairs += len(entry.votes)
        self.ties += sum(vote.preferred == "tie" for vote in entry.votes)
        for rating in entry.ratings:
            self.scores += rating.score is not None
            self.thumbs += rating.thumb is not None
            self.comments += bool(rating.comment)
        if not entry.answers:
            self.unlabelled += len(entry.replies) - len(entry.feedback)
        elif not entry.votes:
            self.scores += sum(answer.elo is not None for answer in entry.answers)
            self.unlabelled += sum(not answer.ratings and answer.elo is None for answer in entry.answers)


@dataclass
class Summary:
    format: str = ""
    holds: Holds = field(default_factory=Holds)
    rejected: int = 0
    reasons: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    """Fields that were not read."""
    notes: list[str] = field(default_factory=list)
    """Choices that were made for the user."""

    def reject(self, reason: object) -> None:
        self.rejected += 1
        if len(self.reasons) < MAX_REASONS:
            self.reasons.append(str(reason))

    def close(self, findings: Findings, scales: Scales) -> None:
        self.format, self.ignored = ", ".join(findings.formats), findings.ignored
        self.notes += findings.notes
        for scale in dict.fromkeys(scales.chosen.values()):
            if scales.stated is None:
                self.notes.append(
                    f"Scores are read on a scale of {scale}, where more is better. --scale sets another."
                )
            elif scale != scales.stated:
                self.notes.append(f"Scores from {scales.stated} are converted to a scale of {scale}.")


@dataclass
class Preview(Summary):
    rows: list[dict[str, Any]] = field(default_factory=list)
    whole: bool = True
    """Whether the counts are of all the rows, and not only of the first."""


def preview(paths: Sequence[Path], layout: Layout) -> Preview:
    """What importing would store. It needs no database."""
    found, findings = Preview(), Findings()
    names, conversations = dict[int, str](), set[str]()
    scales = Scales({}, layout.scale and Scale(*layout.scale))
    entries = scan_entries(paths, layout, "labels", findings)
    for entry in usable(islice(entries, PREVIEWED_ENTRIES), scales, found):
        if entry.answers and (reason := next(filter(None, map(unfit, entry.records())), None)):
            found.reject(f"{entry.place}: {reason}")
            continue
        found.holds.add(entry)
        if is_logged(entry):
            earlier, whole = _histories(entry)
            names[whole] = entry.group or names.get(earlier) or str(entry.place) + entry.name
            conversations.add(names[whole])
        found.rows += islice(_rows(entry), PREVIEWED_ROWS - len(found.rows))
    found.holds.conversations, found.whole = len(conversations), next(entries, None) is None
    if not found.rows and not names:
        raise nothing_in(", ".join(map(str, paths)), found.reasons, findings)
    scales.check()
    found.close(findings, scales)
    return found


def usable(found: Iterable[Entry | SetAside], scales: Scales, summary: Summary) -> Iterator[Entry]:
    """The entries, with their scores on the goal's scale."""
    for entry in found:
        if isinstance(entry, SetAside):
            summary.reject(entry)
            continue
        scored = [(rating, rating.score) for rating in entry.ratings if rating.score is not None]
        if scales.stated and (beyond := [s for _, s in scored if not 0 <= scales.stated.share(s) <= 1]):
            summary.reject(f"{entry.place}: the score {beyond[0]:g} is not from {scales.stated}")
            continue
        for rating, score in scored:
            rating.score = scales.stored(score, rating.origin, str(entry.place.path))
        yield entry


def is_logged(entry: Entry) -> bool:
    """Whether it is kept as a conversation. A table's row is, where it reads as part of an application's log."""
    if len(entry.answers) != 1:
        return not entry.answers
    answer = entry.answers[0]
    if entry.checks or answer.elo is not None or answer.enabled is not None:
        return False
    # Scores and named raters compare answers across rows, which takes one shared prompt.
    if any(rating.score is not None or rating.rater for rating in answer.ratings):
        return bool(entry.user) and not any(rating.rater for rating in answer.ratings)
    return bool(entry.user or entry.at or any(rating.comment for rating in answer.ratings))


def nothing_in(name: str, reasons: Sequence[str], findings: Findings) -> InputError:
    if reasons:
        return InputError(f"{reasons[0]}. Nothing was imported.")
    empty = f"{name} holds no conversations or labels." if findings.seen else f"{name} has no rows."
    return InputError(" ".join([empty, *findings.notes]))


def _histories(entry: Entry) -> tuple[int, int]:
    """Keys of what was said up to the answer that it goes on from, and up to its end."""
    messages = [*entry.messages, *(message for answer in entry.answers for message in answer.messages)]
    start = len(entry.messages) if entry.answers else entry.start
    end = max((i + 1 for i in range(start) if messages[i]["role"] == "assistant"), default=0)
    earlier, whole = (
        hash((entry.user, *(message_text(m) for m in part if m["role"] != "system")))
        for part in (messages[:end], messages)
    )
    return earlier, whole


def _rows(entry: Entry) -> Iterator[dict[str, Any]]:
    for request in entry.requests():
        extras = {"tools": request.options.get("tools"), "user": request.user, "group": request.group}
        if not request.answers:
            yield _filled({"prompt": Prompt.of(request.messages).chat()} | extras)
            continue
        comments = [rating.comment for rating in request.answers[0].ratings]
        for nth, record in enumerate(request.records()):
            comment = comments[nth] if len(request.answers) == 1 and comments else ""
            about = {
                "comment": comment,
                "rater": record.rater,
                "origin": record.origin,
                "agent": request.agent,
            }
            checks = {"checks": [check.model_dump() for check in record.checks]}
            yield (
                {"prompt": Prompt.of(request.messages).chat()}
                | _answers(record)
                | _filled(about | extras | checks)
            )


def _answers(record: Record) -> dict[str, Any]:
    if record.preferred:
        first, second = record.outputs
        return {"output_a": first.text, "output_b": second.text, "preferred": record.preferred}
    if len(record.outputs) == 1:
        return {"output": record.outputs[0].text} | _marks(record.outputs[0])
    return {"candidates": [{"text": output.text} | _marks(output) for output in record.outputs]}


def _marks(output: Output) -> dict[str, Any]:
    thumb = None if output.thumb is None else "up" if output.thumb else "down"
    return _filled({"score": output.score, "thumb": thumb, "elo": output.elo, "enabled": output.enabled})


def _filled(row: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in row.items() if value not in (None, "", [])}
