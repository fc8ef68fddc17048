"""From files of transcripts to failures, a report, drafted cases and preference pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from strop.behaviour import Case, Run
from strop.conversations import Failure, Finding, SetAside, Transcript, clipped, count_conversations, save
from strop.errors import InputError
from strop.llm import chat_model, concurrently
from strop.mining import agents, archive, cases, causes, complaints, judging, ranker, report, signals
from strop.mining.archive import Stored
from strop.mining.cases import Drafted
from strop.mining.clusters import Cluster, cluster
from strop.mining.corrections import corrected_pairs
from strop.mining.erasure import note_folder
from strop.mining.outcomes import Learned, Outcome, learn, read_outcomes
from strop.mining.search import search
from strop.progress import progress
from strop.release import Side
from strop.store import Store

USUAL_PLACES = ("~/.hermes/state.db", "~/.hermes/profiles", "~/.claude/projects")
CLEARED = 0.5
"""What is left of a score when the judge finds nothing wrong."""


@dataclass(frozen=True)
class Mined:
    looked_in: list[Path]
    transcripts: int
    new: int
    conversations: int
    """Logged ones, served or imported."""
    complaints: int
    failures: list[Failure]
    """Complaints, and then the most suspect transcripts first."""
    clusters: list[Cluster]
    set_aside: list[SetAside]
    judged: int
    unreadable_verdicts: int
    pairs: int
    learned: Learned | None
    report: Path | None
    drafts: Path | None
    cases: Drafted


def mine(
    store: Store,
    paths: Sequence[Path] = (),
    outcomes_file: Path | None = None,
    usual: bool = True,
    agent: Callable[[Store], Side[Case, Run]] | None = None,
) -> Mined:
    """Without paths it reads the logged traffic, and `mining.paths` or else the `usual` places of agents' logs.

    `agent` gives the agent as it stands, which checks the drafted cases.
    """
    settings = store.settings.mining
    outcomes = read_outcomes(outcomes_file) if outcomes_file else {}
    named = paths or settings.paths
    conversations = 0 if paths else count_conversations(store)
    places = [Path(path).expanduser().resolve() for path in named or USUAL_PLACES * usual]
    if conversations and not named:
        # The owner's own agents are not the application whose traffic this goal holds.
        places = [place for place in places if place.exists() and archive.has_read(store, place)]
    imported = archive.import_paths(store, [place for place in places if named or place.exists()])
    stored = agents.with_idleness(archive.stored(store, imported.files))
    learned = learn(store, stored, outcomes) if outcomes_file else None
    ranked = _ranked(store, stored)
    stored, unreadable = _judged(store, stored, ranked)
    matches = search(store, [each.transcript for each in stored])
    found = {
        each.id: _failure(each, *rank, match, outcomes.get(each.transcript.name))
        for each, rank, match in zip(stored, ranked, matches, strict=True)
    }
    archive.save_failures(
        store, {each.id: found[each.id] for each in stored if found[each.id] != each.failure}
    )
    failures = sorted(filter(None, found.values()), key=lambda failure: -failure.score)
    clusters = cluster(failures)
    heard = causes.by_cause(store, complaints.find(store)) if conversations else []
    everything = sorted([*heard, *clusters], key=lambda each: -len(each.failures))
    pairs = [record for each in stored for record in corrected_pairs(each.transcript)]
    folder = settings.folder.expanduser() if settings.folder else store.settings.folder("reports")
    note_folder(store, folder)
    written = report.write_report(folder, everything, len(stored) + conversations) if everything else None
    marked = [replace(each, failure=found[each.id]) for each in stored]
    rows = cases.draft(marked, settings.cases, outcomes)
    drafted = cases.counted(rows)
    if agent and drafted.failures and _checks(store):
        rows, drafted = cases.check(store, rows, agent(store))
    return Mined(
        looked_in=places,
        transcripts=len(stored),
        new=imported.new,
        conversations=conversations,
        complaints=sum(len(each.failures) for each in heard),
        failures=[*(failure for each in heard for failure in each.failures), *failures],
        clusters=everything,
        set_aside=imported.set_aside,
        judged=sum(each.judgement is not None for each in stored),
        unreadable_verdicts=unreadable,
        pairs=save(store, pairs).added,
        learned=learned,
        report=written,
        drafts=report.write_drafts(folder, rows, drafted.checked) if drafted.failures else None,
        cases=drafted if drafted.failures else replace(drafted, regressions=0),
    )


def _checks(store: Store) -> bool:
    """Whoever turns the judge off expects no LLM to be asked."""
    settings = store.settings.mining
    return _judges(store) if settings.check is None else settings.check


def _judges(store: Store) -> bool:
    wanted = store.settings.mining.judge
    return store.settings.chat.configured if wanted is None else wanted


def _ranked(store: Store, stored: Sequence[Stored]) -> list[tuple[float, float]]:
    """Each transcript's score, and the threshold that goes with it."""
    learned = ranker.stored_ranker(store)
    if learned is None or not stored:
        return [(signals.suspicion(each.findings), store.settings.mining.threshold) for each in stored]
    identity, rows = ranker.feature_rows(store, stored)
    if identity != learned.features:
        raise InputError("The failure ranker was learned on other features. Run this again with --outcomes.")
    return [(float(score), learned.threshold) for score in learned.scores(rows)]


def _judged(
    store: Store, stored: list[Stored], ranked: Sequence[tuple[float, float]]
) -> tuple[list[Stored], int]:
    """The transcripts with new judgements, and how many replies were no verdict."""
    settings = store.settings.mining
    wanted = _judges(store)
    waiting = [i for i, each in enumerate(stored) if wanted and each.judgement is None]
    waiting = sorted(waiting, key=lambda i: -ranked[i][0])[: settings.judge_limit]
    if not waiting:
        return stored, 0
    model, stored = chat_model(store.settings.chat, store.settings.chat.judge_model), list(stored)
    requests = [judging.request(stored[i].transcript) for i in waiting]
    replies = progress(concurrently(model.complete, requests, model.concurrency), "Judging", len(waiting))
    for i, reply in zip(waiting, replies, strict=True):
        if (judgement := judging.judgement(stored[i].transcript, reply)) is not None:
            archive.save_judgement(store, stored[i].id, judgement)
            stored[i] = replace(stored[i], judgement=judgement)
    return stored, sum(stored[i].judgement is None for i in waiting)


def _failure(
    stored: Stored, score: float, threshold: float, match: Finding | None, outcome: Outcome | None
) -> Failure | None:
    """A known outcome settles it. Otherwise the judge's word and a search's match add to the score."""
    witnesses = [*(stored.judgement or ()), *filter(None, [match])]
    score *= CLEARED if stored.judgement == () else 1
    score += (1 - score) * signals.suspicion(witnesses)
    if outcome:
        score = float(outcome.failed)
    if round(score, 9) < threshold:
        return None
    findings = [*witnesses, *stored.findings] or [_unexplained(stored.transcript, outcome is not None)]
    first, transcript = findings[0], stored.transcript
    return Failure(
        transcript=transcript.name,
        category=first.category,
        task=clipped(transcript.task, signals.QUOTE),
        failure=first.failure,
        root_cause=first.root_cause,
        quote=first.quote,
        source=transcript.source,
        score=round(score, 3),
        signals=tuple(finding.signal for finding in findings),
        tools=tuple(dict.fromkeys(finding.tool for finding in findings if finding.tool)),
    )


def _unexplained(transcript: Transcript, known: bool) -> Finding:
    signal, failure = (
        ("outcome", "It is known to have failed") if known else ("ranker", "It resembles known failures")
    )
    quote = clipped(transcript.replies[-1].text if transcript.replies else "", signals.QUOTE)
    return Finding(signal, 1, "other", failure, "No signal shows why; --judge may", quote)
