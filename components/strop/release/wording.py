"""A verdict in the same words and figures wherever it is shown."""

import re

from strop.release.ledger import Entry, Proposal
from strop.release.outcomes import Judged
from strop.settings import Settings


def sentence(found: Proposal | Judged) -> str:
    """What would change, and how sure we are, in one sentence of plain text."""
    verdict, lead = found.verdict, found.verdict.lead
    name = {"reward": "the reward model", "policy": "the policy"}.get(found.kind, f"“{found.asset}”")
    if verdict.outcome != "better":
        return f"Version {found.version} of {name} is {verdict.outcome}: {verdict.reason.rstrip('.')}."
    change = f"Use version {found.version} of {name}"
    if found.champion:
        change += f" in place of version {found.champion}"
    scores = (
        f"it scored {100 * verdict.candidate.mean:.1f} out of 100 on {lead.n:,} test examples, "
        f"against {100 * verdict.incumbent.mean:.1f} for {verdict.against}"
    )
    if not verdict.verified:
        return (
            f"{change}: {scores}, but the scorer that chose it also graded it, so the gain may not be real."
        )
    if "online test" in verdict.notes:
        # These labels are the stretch on which it did best, so their interval would promise too much.
        return f"{change}: on the latest labels {scores}, and a test that allows for hourly looks finds it ahead."
    bound = "gains at least" if lead.low > 0 else "loses at most"
    sure = min(100 * (1 - verdict.alpha), 99.9)
    return (
        f"{change}: {scores}, and we are {sure:.3g}% sure that it {bound} {100 * abs(lead.low):.1f} points."
    )


def rollback(entry: Entry) -> str:
    subject = f"{entry.asset} version {entry.version} (goal {entry.goal})"
    return f"{entry.actor} rolled back {subject}{': ' if entry.reason else ''}{entry.reason}."


def markdown(found: Proposal | Judged, links: dict[str, str | None]) -> str:
    """The sentence, then the gate's figures and constraints, then each link that has an address."""
    verdict = found.verdict
    incumbent = verdict.against.capitalize()
    if found.champion and verdict.against == "the champion":
        incumbent = f"Champion, version {found.champion}"
    scores = {
        f"Candidate, version {found.version}": verdict.candidate.percent(),
        incumbent: verdict.incumbent.percent(),
        "Lead": verdict.lead.percent(signed=True),
    }
    marks = {True: "passed", False: "failed", None: "unsettled"}
    lines = [
        f"**{_literal(sentence(found))}**",
        "",
        f"| Goal {_literal(found.goal)} | Score and interval |",
        "| --- | --- |",
        *(f"| {_literal(name)} | {_literal(score)} |" for name, score in scores.items()),
        "",
        f"On the same {verdict.lead.n:,} test examples, in {verdict.lead.groups:,} groups. "
        f"The lead's interval is {100 * (1 - 2 * verdict.alpha):.3g}%.",
        "",
        *(f"- {_literal(c.name)}, {marks[c.passed]}: {_literal(c.detail)}" for c in verdict.constraints),
        "",
        " · ".join(f"[{text}]({address})" for text, address in links.items() if address),
    ]
    return "\n".join(lines).strip()


def page_url(settings: Settings, proposal: int) -> str:
    """The proposal's page, on the port that `strop up` last gave the pages."""
    record = settings.home / "stack" / "endpoint.port"
    port = int(record.read_text() or 0) if record.exists() else 0
    server = (
        settings.stack.pages_url or settings.changed(serve={"port": port or settings.serve.port}).serve.url
    )
    return f"{server.rstrip('/')}/proposals/{proposal}"


def _literal(text: str) -> str:
    """Text that Markdown shows as it is. MLflow would print most backslashes, so it uses character references."""
    return re.sub(r"[\\`*_\[\]<>&|~$]", lambda mark: f"&#{ord(mark[0])};", " ".join(text.split()))
