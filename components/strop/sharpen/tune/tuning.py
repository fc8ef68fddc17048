"""Learn a policy on validation prompts, and put it through the gate on test prompts."""

from dataclasses import dataclass, replace

import numpy as np

from strop.llm import concurrently
from strop.progress import progress
from strop.release import Attempt, Constraint, assets, estimate, gate, registry
from strop.sharpen.callers import CallerTask
from strop.sharpen.drawing import Drawing
from strop.sharpen.models import Models
from strop.sharpen.policy import ONE_ANSWER, Policy, Step, stored_policy
from strop.sharpen.selection import Selector, selecting
from strop.sharpen.sharpening import Sharpening
from strop.sharpen.tasks import Task
from strop.sharpen.templates import template_files
from strop.sharpen.tune.exam import Exam, held_out_exam, unaided
from strop.sharpen.tune.leaderboard import Standing, standing
from strop.sharpen.tune.stopping import Paths, Pool, fit_sampling, trace_paths, useful_samples
from strop.sharpen.tune.traffic import Reach, reach
from strop.store import Store

SCREENING_PROMPTS = 24
MOST_STEPS = 2
SAVING = 0.75
TIMED = 20


@dataclass(frozen=True)
class Tuned:
    policy: Policy
    standings: list[Standing]
    falls_after: int | None
    """The N past which the true score falls; None if it does not within `sharpen.most_samples`."""
    learned_on: str
    reach: Reach | None


def learn_policy(store: Store, models: Models) -> Tuned:
    exam, settings = held_out_exam(store, models, "validation"), store.settings.sharpen
    chat = store.settings.chat
    greedy = any(isinstance(task, CallerTask) and task.greedy for task in exam.tasks)
    base = replace(
        exam.base,
        token_budget=settings.token_budget,
        model=chat.model,
        temperature=chat.temperature if greedy else None,
    )
    exam, paths = _sample_paths(exam, replace(base, samples=settings.most_samples))
    version = models.reward.version if models.reward and base.selector == "reward" else None
    sampling = fit_sampling(paths, settings, version)

    one = paths.outcome(1)[0]
    sizes = sorted({min(2**power, settings.most_samples) for power in range(7)})
    standings = [standing(exam, f"best of {n}", *paths.outcome(n), one) for n in sizes[1:]]
    if sampling.samples > 1:
        standings.append(standing(exam, "adaptive", *paths.outcome(*sampling), one))
    # A template has to earn more for its tokens than a second sample does.
    bar = max(standings[0].gain.mean, 0) / (standings[0].tokens - paths.outcome(1)[1].mean())
    steps, tried = _paying_steps(exam, base, bar)
    policy = replace(
        base,
        **sampling._asdict(),
        steps=steps,
        rounds=settings.rounds if steps else 1,
    )
    most = useful_samples(paths)
    standings = sorted(standings + tried, key=lambda found: -found.gain.mean)
    falls_after = most if most < settings.most_samples else None
    return Tuned(policy, standings, falls_after, f"{len(exam.tasks):,} {exam.source}", reach(store, policy))


def gate_policy(store: Store, models: Models, policy: Policy, run_id: str) -> Attempt | None:
    """Register and judge a policy. None if it is the one already in use."""
    champion = assets.champions(store).get(assets.POLICY.name)
    incumbent = stored_policy(store, champion) if champion else ONE_ANSWER
    if policy == incumbent or (not champion and policy.samples == 1 and not policy.steps):
        return None
    validation, test = (held_out_exam(store, models, split) for split in ("validation", "test"))
    ours, theirs = validation.play(policy), validation.play(incumbent)
    # Decided before any test prompt is seen.
    margin = store.settings.sharpen.margin if ours.tokens.mean() <= SAVING * theirs.tokens.mean() else 0.0
    screened_out = bool(np.nanmean(ours.truth - theirs.truth) <= -margin)

    sides = test.side(policy), test.side(incumbent)
    evidence, pairs = test.compare(
        store, assets.POLICY.name, sides, test.selectors(policy, incumbent), margin
    )
    timed, reached = _timed(test, policy), reach(store, policy)
    constraints = [_latency(timed, store.settings.serve.sharpen_seconds)]
    notes = (reached.notes() if reached else {}) | _costs([pair.candidate for pair in pairs], timed)
    if margin:
        saved = [pair.incumbent.tokens - pair.candidate.tokens for pair in pairs]
        detail = f"{evidence.notes['tokens']} for each prompt, against {evidence.notes['tokens before']}"
        constraints.append(
            Constraint("saves tokens", estimate(saved, evidence.groups, bounds=None).low > 0, detail)
        )
    evidence = replace(
        evidence,
        against="the champion" if champion else "one answer",
        constraints=(*constraints, *evidence.constraints),
        screened_out=screened_out,
        notes=evidence.notes | {"policy": policy.describe(), "tested on": test.source} | notes,
    )
    version = registry.register(store, assets.POLICY, policy.files(), run_id, {"summary": policy.describe()})
    return gate.submit(store, version, champion, evidence)


def _sample_paths(exam: Exam, sampling: Policy) -> tuple[Exam, Paths]:
    """Draw and grade every sample. The exam that comes back lacks the tasks that could not be graded."""
    models = exam.models

    def draw(task: Task) -> Pool:
        drawing = Drawing(
            unaided(task), sampling, models, models.settings.chat.max_tokens, models.first_sample(), None
        )
        candidates = list(concurrently(drawing.sample, range(sampling.samples), sampling.samples))
        selector = Selector(selecting(sampling, task, models), task)
        return Pool(selector, candidates, [exam.truth(task, candidate) for candidate in candidates])

    drawn = concurrently(draw, exam.tasks, models.settings.chat.concurrency)
    pools = list(progress(drawn, "Sampling", len(exam.tasks)))
    kept = np.flatnonzero(exam.graded(np.array([pool.truth for pool in pools]))).tolist()
    return replace(exam, tasks=[exam.tasks[i] for i in kept]), trace_paths([pools[i] for i in kept])


def _paying_steps(exam: Exam, base: Policy, bar: float) -> tuple[tuple[Step, ...], list[Standing]]:
    """Try each template on each model, and keep those whose gain is real and above `bar` for each token."""
    settings = exam.models.settings.sharpen
    names = template_files(settings) if settings.tune_templates is None else settings.tune_templates
    screening = replace(exam, tasks=exam.tasks[:SCREENING_PROMPTS])
    stages = [(stage, stage.play(base)) for stage in (screening, exam)]
    standings, rates = [], {}
    for name in names:
        named = Step.named(settings, name)
        for step in dict.fromkeys([named, *(replace(named, model=model) for model in settings.tune_models)]):
            for stage, one in stages:
                played = stage.play(replace(base, steps=(step,)))
                found = standing(stage, step.template, played.truth, played.tokens, one.truth, step.model)
                rate = found.gain.mean / max(found.tokens - one.tokens.mean(), 1)
                if rate <= bar / 2:
                    break
            standings.append(found)
            if found.gain.low > 0 and rate > bar:
                rates[step] = rate
    # In rising order, so that each template is left with its best model.
    best = {step.template: step for step in sorted(rates, key=rates.__getitem__)}
    return tuple(sorted(best.values(), key=lambda step: -rates[step])[:MOST_STEPS]), standings


def _timed(exam: Exam, policy: Policy) -> list[Sharpening]:
    """A few tasks afresh and one at a time. The exam's own calls waited for each other at the server."""
    settings = exam.models.settings.changed(sharpen={"replay": False})
    answer = exam.side(policy, replace(exam.models, settings=settings))
    tasks = exam.tasks[:TIMED]
    return [answer(task, 0) for task in progress(tasks, "Timing", len(tasks))]


def _costs(results: list[Sharpening], timed: list[Sharpening]) -> dict[str, str]:
    """For the approver, beside what one answer costs."""
    more, replaced, tokens, one = np.mean(
        [(len(r.candidates) > 1, r.improved, r.tokens, r.candidates[0].tokens) for r in results], axis=0
    )
    waits, alone = [r.seconds for r in timed], np.median([r.candidates[0].seconds for r in timed])
    return {
        "effect": f"of {len(results):,} test requests, {more:.0%} drew more than one answer, "
        f"and {replaced:.0%} got another than their first",
        "cost": f"{tokens:,.0f} tokens for each request, prompts included, against {one:,.0f} for one answer",
        "wait": f"{np.median(waits):.1f} s at the median and {max(waits):.1f} s at most, "
        f"against {alone:.1f} s for one answer, in {len(timed)} requests timed one at a time",
    }


def _latency(results: list[Sharpening], limit: float) -> Constraint:
    added = np.quantile([result.seconds - result.candidates[0].seconds for result in results], 0.9)
    detail = f"nine prompts in ten wait at most {added:.1f} s more, and serve.sharpen_seconds is {limit:g}"
    return Constraint("latency", bool(added <= limit), detail)
