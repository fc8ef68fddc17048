"""What a proposal's page shows beyond its verdict, and what a rollback would restore."""

from dataclasses import dataclass, field
from typing import Any

import yaml
from markupsafe import Markup

from strop.conversations import texts
from strop.errors import StropError
from strop.llm import Message
from strop.release import Estimate, Proposal, Version, assets, changed, ledger, wording
from strop.release import texts as text_assets
from strop.store import Row, Store
from strop.web.pages import markup, plain

ONE_ANSWER = "one answer, as the LLM gives it"


@dataclass(frozen=True)
class Change:
    """From one version to another: a text's edits, or a policy in words."""

    edits: list[tuple[str, Markup]] = field(default_factory=list)
    path: str | None = None
    """The user's file that holds the text."""
    before: str = ""
    after: str = ""
    problem: str = ""
    """Why it cannot be shown."""


@dataclass(frozen=True)
class Side:
    title: str
    text: str
    score: float | None = None
    feedback: str = ""


@dataclass(frozen=True)
class Example:
    messages: list[Message]
    sides: list[Side]
    conversation: int | None = None


@dataclass(frozen=True)
class Moved:
    """The examples that got better, or those that got worse."""

    total: int | None
    """None where it was not recorded."""
    examples: list[Example]
    """Some of them, less any that were deleted since."""


@dataclass(frozen=True)
class Dossier:
    sentence: str
    change: Change
    better: Moved
    worse: Moved
    checks: list[plain.Check]
    figures: list[tuple[str, Estimate]]
    remarks: dict[str, str]
    """The notes that bear on the decision, such as what it costs."""
    notes: str
    after_the_fact: bool
    """Whether its examples were picked once they were seen, so that its interval promises nothing."""
    fate: list[ledger.Entry]
    """Its decision, and then its trial and its rollback, as far as there are any."""
    in_use: bool


def dossier(store: Store, proposal: Proposal) -> Dossier:
    notes = dict(proposal.verdict.notes)
    metrics = notes.pop("metrics", {}) if proposal.kind == "reward" else {}
    better, worse = (_labels if proposal.kind == "reward" else _answers)(store, proposal, notes)
    entries = [e for e in ledger.history(store) if (e.asset, e.version) == (proposal.asset, proposal.version)]
    decided = [e for e in entries if e.proposal == proposal.id and e.event in ("approval", "rejection")]
    later = [e for e in entries if proposal.status == "approved" and e.event in ("trial", "rollback")]
    remarks = {name: notes.pop(name) for name in plain.REMARKS if name in notes}
    written = yaml.safe_dump(notes, allow_unicode=True, sort_keys=False, width=2**20) if notes else ""
    return Dossier(
        wording.sentence(proposal),
        _change(store, proposal.asset, proposal.champion, proposal.version),
        better,
        worse,
        [plain.check(constraint) for constraint in proposal.verdict.constraints],
        [(title, Estimate(**metrics[name])) for name, title in plain.FIGURES.items() if name in metrics],
        {plain.REMARKS[name]: plain.spelled_out(str(value)) for name, value in remarks.items()},
        plain.spelled_out(written),
        "online test" in notes,
        decided + later,
        assets.champions(store).get(proposal.asset) == proposal.version,
    )


def restoration(store: Store, reign: Row) -> Change:
    return _change(store, reign["name"], reign["earlier"], reign["version"], backwards=True)


def _change(store: Store, name: str, champion: int | None, number: int, backwards: bool = False) -> Change:
    new = assets.version(store, name, number)
    old = None if champion is None else assets.version(store, name, champion)
    order = -1 if backwards else 1
    if new.asset.kind == "reward":
        return Change()
    if new.asset.kind == "policy":
        before, after = [_summary(old), _summary(new)][::order]
        return Change(before=before, after=after)
    try:
        # An edit starts from the user's file as it was, which may have moved on from the champion.
        from_champion = old is not None and (
            "original" not in new.details or (backwards and "path" not in new.details)
        )
        start = (
            text_assets.version_text(store, old) if old and from_champion else new.details.get("original", "")
        )
        both = [start, text_assets.version_text(store, new)]
    except StropError as error:
        return Change(problem=str(error))
    return Change(markup.edits(*both[::order]), new.details.get("path"))


def _summary(policy: Version | None) -> str:
    return policy.details.get("summary", f"version {policy.number}") if policy else ONE_ANSWER


def _answers(store: Store, proposal: Proposal, notes: dict[str, Any]) -> tuple[Moved, Moved]:
    """Both versions' answers to a test example. What is shown is taken out of `notes`."""
    found: dict[bool, list[Example]] = {True: [], False: []}
    for each in changed.of_proposal(store, proposal.id):
        shown = {"Before": each.before, "With this version": each.after}
        sides = [Side(title, side.text, side.score, side.feedback) for title, side in shown.items()]
        found[each.gap > 0].append(Example(each.messages, sides, each.conversation))
    return Moved(notes.pop(changed.BETTER, None), found[True]), Moved(
        notes.pop(changed.WORSE, None), found[False]
    )


def _labels(store: Store, _: Proposal, notes: dict[str, Any]) -> tuple[Moved, Moved]:
    """The same for a reward model: labels that it gets right and the champion wrong, and the reverse."""
    found: dict[bool, list[Example]] = {True: [], False: []}
    for each in notes.pop("changed", ()):
        ids, liked = [int(each["first"]), int(each["second"])], each["target"] > 0.5
        view = f"this version {'agrees' if each['candidate_right'] else 'disagrees'}"
        label = "better" if ids[1] else "good" if liked else "bad"
        titles = [f"Labelled {label} · {view}", "Labelled worse"]
        ids = [output for output in (ids if liked else ids[::-1]) if output]
        if stored := texts.with_prompt(store, ids):
            prompt, outputs = stored
            example = Example(prompt.chat(), list(map(Side, titles, outputs)), prompt.conversation)
            found[each["candidate_right"]].append(example)
    return Moved(notes.pop(changed.BETTER, None), found[True]), Moved(
        notes.pop(changed.WORSE, None), found[False]
    )
