"""One try: find the requests, compare each candidate with what is in use, and take a better prompt to the gate."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from strop.conversations import clipped
from strop.errors import InputError
from strop.evolve.instructions import Instructions, in_use
from strop.evolve.trying import requests
from strop.evolve.trying.requests import IN_USE, Answered, Asked
from strop.evolve.trying.results import Result, log_result, result
from strop.evolve.trying.review import PEOPLE, Waiting, reviewed
from strop.evolve.trying.versions import Version, committed, prompt_text, side
from strop.llm import chat_model, system_words
from strop.release import Comparison, Evidence, Supply, allowance, gate, history, judge, texts, tracking
from strop.scoring import EachAlone, Scorer, judge_scorer, own_scorer
from strop.store import Store, key

log = logging.getLogger(__name__)

BUILT_IN = ("judge", "reward", "review")
LIMIT, REVIEW_LIMIT = 400, 80


@dataclass(frozen=True)
class Plan:
    candidates: Sequence[Version]
    against: str | None = None
    """The old system prompt or, for answers, a file of the old ones."""
    examples: Path | None = None
    by: str | None = None
    """One of `BUILT_IN`. Without it, the user's scorer grades, or else the judge."""
    limit: int | None = None
    margin: float = 0.0
    key_variable: str | None = None

    @property
    def most(self) -> int:
        return self.limit or (REVIEW_LIMIT if self.by == "review" else LIMIT)


@dataclass(frozen=True)
class Tried:
    results: list[Result]
    """The best first."""
    scorer: str
    requests: int
    """How many could have been replayed."""
    asset: str | None
    """What a system prompt was taken to the gate as."""
    attempt: gate.Attempt | None
    runs: list[str]
    """In MLflow."""


@dataclass(frozen=True)
class Bid:
    """A try of system prompts, whose best goes to the gate."""

    instructions: Instructions
    recipe: str
    alpha: float


def try_changes(store: Store, plan: Plan) -> Tried:
    scorer = _scorer(store, plan.by)
    try_id = key(store.goal_id, repr(plan), str(scorer.identity))
    asked, instructions = _requests(store, plan, try_id)
    bid = _bid(store, plan, instructions, key(try_id, *(each.text for each in asked)))
    alpha = bid.alpha if bid else allowance(store.settings.gate.error_budget, 1)
    found = [
        (each, *_compare(store, plan, each, asked, instructions, scorer, alpha)) for each in plan.candidates
    ]
    results: list[Result] = []
    runs, attempt = [], None
    for candidate, outcome, evidence in sorted(found, key=lambda each: each[1].rank):
        if evidence:
            with tracking.run(store, f"try {candidate.name}") as run_id:
                if bid and not results and candidate.system != bid.instructions.text:
                    attempt = _submit(store, bid, candidate.system or "", evidence, run_id)
                    outcome = outcome.judged(attempt.verdict)
                log_result(outcome, _facts(candidate, scorer, try_id))
                runs.append(run_id)
        results.append(outcome)
    if results[0].verdict == "inconclusive":
        requests.unpin(store, try_id)
    asset = bid.instructions.asset if bid and attempt else None
    return Tried(results, scorer.identity.name, len(asked), asset, attempt, runs)


def _bid(store: Store, plan: Plan, instructions: Instructions | None, sample: int) -> Bid | None:
    if not (instructions and instructions.live and all(each.only_a_prompt for each in plan.candidates)):
        return None
    recipe = f"try {key(sample, instructions.text)} {instructions.champion}"
    # Running it again gives luck no new chance, so it is held to the level of the first time.
    earlier = history.made_by(store, instructions.asset, recipe)
    alpha = earlier.details["alpha"] if earlier else gate.next_alpha(store, instructions.asset)
    return Bid(instructions, recipe, alpha)


def _submit(store: Store, bid: Bid, text: str, evidence: Evidence, run_id: str) -> gate.Attempt:
    old = bid.instructions
    version = history.made_by(store, old.asset, bid.recipe)
    if not version or texts.version_text(store, version) != text:
        details = {"kind": "prompt", "recipe": bid.recipe, "alpha": bid.alpha}
        details["scorer"] = store.settings.scorer.shareable
        version = texts.register_text(store, old.asset, text, old.text, run_id, None, details)
    return gate.submit(store, version, old.champion, evidence)


def _compare(
    store: Store,
    plan: Plan,
    candidate: Version,
    asked: Sequence[Asked],
    instructions: Instructions | None,
    scorer: Scorer[Asked, Answered],
    alpha: float,
) -> tuple[Result, Evidence | None]:
    new, old = (side(store, each, instructions, plan.key_variable) for each in (candidate, Version(IN_USE)))
    both = Comparison(new, old, scorer, (), store.settings.chat.concurrency)
    examples, chances = [each.example for each in asked], len(plan.candidates)
    if plan.by == "review":
        both, examples = reviewed(store, both, examples, candidate.name)
    try:
        evidence, pairs = both.run(examples, alpha / chances, margin=plan.margin, patient=True)
    except Waiting as waiting:
        return Result(candidate.name, "waiting", votes=(waiting.votes, waiting.pairs)), None
    evidence = replace(evidence, against="what is in use", chances=chances, supply=Supply("requests"))
    return result(candidate.name, judge(evidence, alpha), evidence, pairs), evidence


def _requests(store: Store, plan: Plan, try_id: int) -> tuple[list[Asked], Instructions | None]:
    if plan.candidates[0].answers:
        files = {each.name: each.answers for each in plan.candidates if each.answers}
        files |= {IN_USE: Path(plan.against).expanduser()} if plan.against else {}
        return requests.drawn(requests.with_answers(store, files), plan.most), None
    if plan.examples:
        return _under_instructions(store, plan, requests.drawn(requests.from_file(plan.examples), plan.most))
    until = requests.pinned(store, try_id)
    found = _under_instructions(store, plan, requests.from_log(store, plan.most, until))
    requests.pin(store, try_id, until)
    return found


def _under_instructions(
    store: Store, plan: Plan, asked: list[Asked]
) -> tuple[list[Asked], Instructions | None]:
    """The text that a new system prompt replaces, and the requests that it would reach."""
    new, named = plan.candidates[0].system, None if plan.against is None else prompt_text(plan.against)
    drafts = [text for each in plan.candidates if each.file and (text := committed(each.file))]
    instructions = in_use(store, [each.messages for each in asked], named, new, drafts)
    if not instructions or (new is None and named is None):
        return asked, instructions
    usable = [each for each in asked if instructions.held_by(each.messages)]
    if not usable:
        # Bare questions get each text as their system message.
        usable = [each for each in asked if not system_words(each.messages)]
        instructions = replace(instructions, always=True)
    if not usable:
        raise InputError(
            f"None of the {len(asked):,} requests has the old text in its system message, which begins "
            f"“{clipped(system_words(asked[0].messages), 80)}”. Give --against the text that your application sends."
        )
    log.warning("Replacing: %s", f"“{_ends(instructions.text)}”" if instructions.text else "no system prompt")
    if len(usable) < len(asked):
        log.warning("%s requests have other instructions, and are left out.", f"{len(asked) - len(usable):,}")
    return usable, instructions


def _scorer(store: Store, by: str | None) -> Scorer[Asked, Answered]:
    settings = store.settings
    if by == "review":
        return PEOPLE
    if by == "reward":
        from strop.reward import RewardScorer, champion_model

        if not (model := champion_model(store)):
            raise InputError("There is no reward model yet to grade with. See `strop run`.")
        return RewardScorer(model, store, grading=True, cache=False)
    if by == "judge" or not settings.scorer.by:
        return judge_scorer(chat_model(settings.chat, settings.chat.judge_model, store))
    own = own_scorer(settings.scorer)
    return EachAlone(own.identity, lambda _, answer: own.score(answer.asked, [answer])[0])


def _facts(candidate: Version, scorer: Scorer[Asked, Answered], try_id: int) -> dict[str, Any]:
    facts = {"try": f"{try_id % 16**8:08x}", "scorer": scorer.identity.name, "model": candidate.model or ""}
    return facts | {f"option.{name}": value for name, value in candidate.options.items()}


def _ends(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) < 160 else f"{line[:80]} … {line[-60:]}"
