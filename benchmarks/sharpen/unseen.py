"""What a tuned policy gains on kinds of task that it never saw, and on JSON forms, from a real model's answers."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.sharpen import forms
from benchmarks.sharpen.live import ratio, test_tasks
from benchmarks.sharpen.record_sample import SAMPLE
from benchmarks.sharpen.recording import recorded_store
from benchmarks.sharpen.tasks import KINDS, tasks
from benchmarks.sharpen.training import trained_on
from strop.conversations import prompt_key
from strop.conversations.splits import split_of
from strop.llm import Request
from strop.release import difference
from strop.scoring import Agreement, EachAlone, Identity, Score, Scorer, checks_scorer, grade
from strop.settings.sharpen import SharpenSettings
from strop.sharpen import Candidate, Models, Task, candidate_of, read_tasks
from strop.sharpen.selection import Selector
from strop.sharpen.tune.stopping import Paths, Pool, fit_sampling, trace_paths
from strop.store import Store
from strop_flows.cli.terminal import console, print_table

FOLDS, MOST = 3, 8
LIMITS = {"one wave": SharpenSettings(), "any number": SharpenSettings(waves=MOST - 1)}
HEADERS = ("selector", "waves", "gain", "best of N, equal tokens", "lead", "best of 8")
SHARES = ("its gain kept, %", "its tokens, %", "sent at once, %")
Answered = tuple[Task, Sequence[Candidate]]


@dataclass(frozen=True)
class Fold:
    selector: str
    tuning: Paths
    test: Paths


def run_kinds() -> dict[str, Any]:
    with recorded_store("sharpen") as store:
        return report("Kinds held out from training and tuning", list(kind_folds(store, test_tasks())))


def run_forms() -> dict[str, Any]:
    with recorded_store("sharpen") as store:
        return report("JSON forms", list(form_folds(store.changed(goal="forms"), "test")))


def kind_folds(store: Store, tested: Sequence[Task]) -> Iterator[Fold]:
    """Each fold's kinds are tested, and the reward model and the policy learn from the other kinds."""
    fold_of = {text: list(KINDS).index(kind) % FOLDS for kind, text, _ in islice(tasks(), 4000)}
    rows = [json.loads(line) for line in SAMPLE.read_text(encoding="utf-8").splitlines()]
    model = Models(store.settings, None, store).model()

    def answered(task: Task) -> Answered:
        replies = [model.complete(Request(task.chat(), sample=n)) for n in range(MOST)]
        return task, [candidate_of(reply, task, "") for reply in replies]

    tuning = [answered(t) for t in read_tasks(SAMPLE) if split_of(prompt_key(t.text)) == "validation"]
    test = [*map(answered, tested)]
    for fold in range(FOLDS):
        reward = _reward(
            store.changed(goal=f"fold-{fold}"), (r for r in rows if fold_of[r["prompt"]] != fold)
        )
        seen = [each for each in tuning if fold_of[each[0].text] != fold]
        unseen = [each for each in test if fold_of[each[0].text] == fold]
        for name, scorer in {"reward model": reward, "the request's checks": checks_scorer()}.items():
            yield Fold(name, _paths(seen, scorer), _paths(unseen, scorer))


def form_folds(store: Store, tested: str) -> Iterator[Fold]:
    replies = forms.recorded()
    answered: dict[str, list[Answered]] = {
        name: [(task, [candidate_of(reply, task, "") for reply in replies[task.text]]) for task in found]
        for name, found in forms.splits().items()
    }
    rows = (
        {"prompt": task.text, "candidates": [{"text": t, "score": s} for t, s in _truths(task, made).items()]}
        for task, made in answered["train"]
    )
    own = EachAlone[Task, Candidate](
        Identity("own", "own"), lambda q, a: Score(forms.in_note(q.chat(), a.text))
    )
    scorers = {"reward model": _reward(store, rows), "the owner's function": own, "agreement": Agreement()}
    for name, scorer in scorers.items():
        yield Fold(name, _paths(answered["validation"], scorer), _paths(answered[tested], scorer))


def report(title: str, folds: Sequence[Fold], limits: dict[str, SharpenSettings] = LIMITS) -> dict[str, Any]:
    rows = []
    for selector in dict.fromkeys(fold.selector for fold in folds):
        own = [fold for fold in folds if fold.selector == selector]
        truths, costs = (
            np.concatenate([getattr(f.test, n).mean(1) for f in own]) for n in ("truth", "tokens")
        )
        one, eight = truths[:, 0], truths[:, -1]
        for waves, limit in limits.items():
            fitted = [(fold.test, fit_sampling(fold.tuning, limit, None)) for fold in own]
            truth, tokens = np.concatenate([paths.outcome(*sampling) for paths, sampling in fitted], axis=1)
            drawn = np.concatenate([paths.drawn(*sampling) for paths, sampling in fitted])
            # Best of 2.6 is best of 3 on six prompts in ten, and best of 2 on the others.
            equal = np.array([np.interp(tokens.mean(), costs.mean(0), curve) for curve in truths])
            gains = [difference(a, b) for a, b in [(truth, one), (equal, one), (truth, equal), (eight, one)]]
            shares = [ratio(truth - one, eight - one), ratio(tokens, costs[:, -1])]
            cells = [gain.percent(signed=True) for gain in gains]
            cells += ["{:.0f} [{:.0f}, {:.0f}]".format(*share) for share in shares]
            rows.append((selector, waves, *cells, f"{100 * (drawn == 1).mean():.0f}"))
    console.print(f"{title}: n={len(one)}, and one answer passes {one.mean():.1%}")
    print_table(HEADERS + SHARES, rows)
    return {"n": len(one), "one answer": one.mean(), "rows": rows}


def _reward(store: Store, rows: Iterable[dict[str, Any]]) -> Scorer[Task, Candidate]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "labels.jsonl")
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return Models(store.settings, trained_on(store, path), store).scorer("reward")


def _truths(task: Task, candidates: Sequence[Candidate]) -> dict[str, float]:
    return {c.text: grade(checks_scorer(), task, c).value or 0.0 for c in candidates}


def _paths(answered: Sequence[Answered], scorer: Scorer[Any, Any]) -> Paths:
    grader = checks_scorer()
    return trace_paths(
        [
            Pool(Selector(scorer, task), made, [grade(grader, task, c).value or 0 for c in made])
            for task, made in answered
        ]
    )
