"""Sharpen a real small model's answers. The reward model alone selects, and the checks only grade."""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from benchmarks.sharpen.record_sample import PROMPTS, SAMPLE
from benchmarks.sharpen.recording import recorded_store
from benchmarks.sharpen.tasks import tasks
from benchmarks.sharpen.training import trained_on
from strop.conversations.questions import prompt_key
from strop.conversations.records import Prompt
from strop.conversations.splits import split_of
from strop.llm.chat import Request
from strop.release.statistics import difference, estimate
from strop.sharpen.candidates import Candidate
from strop.sharpen.models import Models
from strop.sharpen.policy import ONE_ANSWER, Policy
from strop.sharpen.selection import Selector
from strop.sharpen.tasks import Task, read_tasks, save_tasks
from strop.sharpen.tune.evaluation import at_equal_tokens, sweep_policy
from strop.sharpen.tune.exam import Exam, Played, held_out_exam
from strop.sharpen.tune.leaderboard import HEADERS, standing
from strop.sharpen.tune.tuning import learn_policy
from strop.store import Store
from strop_flows.cli.terminal import console, print_table

TEST_PROMPTS = 200
REVIEW_TOKENS = 16


def test_tasks() -> list[Task]:
    """The series of tasks goes on past the sample, and these are its first that fall in the test split."""
    series = (Task(Prompt(text), (check,)) for _, text, check in tasks())
    return list(islice((t for t in series if split_of(prompt_key(t.prompt.text)) == "test"), TEST_PROMPTS))


def run(sweep_prompts: int, tune_templates: bool) -> dict[str, Any]:
    with recorded_store("sharpen") as store:
        tried = None if tune_templates else ()
        store = store.changed(sharpen={"review_tokens": REVIEW_TOKENS, "tune_templates": tried})
        save_tasks(store, read_tasks(SAMPLE) + test_tasks())
        models = Models(store.settings, trained_on(store, SAMPLE), store)
        tuned = learn_policy(store, models)
        console.print(
            f"Tuning, on validation prompts among the sample's {PROMPTS}: {tuned.policy.describe()}"
        )
        print_table(HEADERS, [found.cells() for found in tuned.standings])

        exam = held_out_exam(store, models, "test")
        one, policy, eight = (exam.play(p) for p in (ONE_ANSWER, tuned.policy, Policy("reward", 8)))
        samples = [result.candidates for result in eight.results]
        truths = np.array(
            [[exam.truth(t, c) for c in own] for t, own in zip(exam.tasks, samples, strict=True)]
        )
        whole = [next((i for i, c in enumerate(own) if not c.failure), 7) for own in samples]
        costs = np.cumsum([[c.tokens for c in own] for own in samples], axis=1)
        rows = {
            "one answer": (one.truth, one.tokens),
            "first answer that is not cut": (np.choose(whole, truths.T), np.choose(whole, costs.T)),
            "best of N at the policy's tokens": at_equal_tokens(
                exam, policy.tokens.mean() / one.tokens.mean()
            ),
            "best of 8 by agreement": (exam.play(Policy("agreement", 8)).truth, eight.tokens),
            "best of 8": (eight.truth, eight.tokens),
            "policy": (policy.truth, policy.tokens),
            "any of 8 passes (oracle)": (truths.max(1), eight.tokens),
        }
        few = replace(exam, tasks=exam.tasks[:sweep_prompts])
        swept = _sweep(store, few, tuned.policy) if sweep_prompts else None
        standings = [standing(exam, name, *played, one.truth) for name, played in rows.items()]

    console.print("Test prompts")
    print_table(HEADERS, [found.cells() for found in standings])
    leads = {name: difference(policy.truth, truth) for name, (truth, _) in rows.items() if name != "policy"}
    print_table(["the policy's lead over", "points"], [(n, e.percent(signed=True)) for n, e in leads.items()])
    shares = {
        "of best-of-8's gain": ratio(policy.truth - one.truth, eight.truth - one.truth),
        "of best-of-8's tokens": ratio(policy.tokens, eight.tokens),
    }
    print_table(
        ["the policy has", "%"], [(name, "{:.1f} [{:.1f}, {:.1f}]".format(*s)) for name, s in shares.items()]
    )
    if swept:
        console.print(f"Templates, on the first {sweep_prompts} test prompts")
        print_table(HEADERS, [found.cells() for found in swept["standings"]])
        console.print(
            f"The policy's gain less twice the better sweep's: {swept['lead'].percent(signed=True)}"
        )
        console.print(f"Rewrites that were cut or held no answer: {swept['failed']:.0%}")
    return {"tuning": tuned.standings, "test": standings, "leads": leads, "shares": shares, "sweep": swept}


def ratio(part: np.ndarray, whole: np.ndarray) -> tuple[float, float, float]:
    """In percent, with a paired bootstrap's 95% interval."""
    draws = np.random.default_rng(0).integers(len(part), size=(4000, len(part)))
    low, high = np.quantile(100 * part[draws].sum(1) / whole[draws].sum(1), [0.025, 0.975])
    return float(100 * part.sum() / whole.sum()), float(low), float(high)


def _sweep(store: Store, exam: Exam, policy: Policy) -> dict[str, Any]:
    five = sweep_policy(store)
    one, ours, sweep = (exam.play(played) for played in (ONE_ANSWER, policy, five))
    reference = _whole_replies(exam, sweep)
    alone = {step.template: exam.play(Policy(steps=(step,))) for step in five.steps}
    rows = {
        "policy": (ours.truth, ours.tokens),
        "five templates, reference": (reference, sweep.tokens),
        "five templates, answers extracted": (sweep.truth, sweep.tokens),
    } | {name: (played.truth, played.tokens) for name, played in alone.items()}
    better = max(reference, sweep.truth, key=np.mean)
    return {
        "standings": [
            standing(exam, name, truth, tokens, one.truth) for name, (truth, tokens) in rows.items()
        ],
        "lead": estimate(ours.truth - one.truth - 2 * (better - one.truth), bounds=None),
        "failed": np.mean([bool(c.failure) for result in sweep.results for c in result.candidates[1:]]),
    }


def _whole_replies(exam: Exam, sweep: Played) -> np.ndarray:
    """The reference recipe on the same calls: it scores each whole reply, cut or not, and takes the highest."""
    models, truth = exam.models, []
    room = models.settings.chat.max_tokens + REVIEW_TOKENS
    for task, result in zip(exam.tasks, sweep.results, strict=True):
        original, *rewrites = result.candidates
        replies = [models.model().complete(Request(c.sent, room)) for c in rewrites]
        texts = [replace(original, failure=None), *(Candidate(reply.text) for reply in replies)]
        best = Selector(models.scorer("reward"), task).rank(texts).best
        # As everywhere here, an answer that is cut short fails.
        cut = [bool(original.failure), *(reply.finish == "length" for reply in replies)]
        truth.append(0.0 if cut[best] else exam.truth(task, texts[best]))
    return np.array(truth)
