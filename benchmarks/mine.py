"""How many failed airline transcripts the miner finds, at what precision, and whether their cases replay."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml
from sklearn.metrics import roc_auc_score

from benchmarks.workspace import cached_store, data, write_results
from strop.behaviour import converse, load_cases
from strop.behaviour.validators import check, needs_judge
from strop.llm import Message, Reply, Request, asked_calls, calls_in
from strop.mining import agents, archive, mine, ranker, signals
from strop.mining.outcomes import labels, read_outcomes
from strop.store import Store

SEEDS = 5


def main() -> None:
    folder = data("transcripts/openai-messages")
    outcomes = read_outcomes(folder / "tau-airline-outcomes.jsonl")
    with cached_store("mine") as store:
        store = store.changed(features={"preset": "fast"})
        # Findings are stored with their transcripts, and must be today's.
        store.query("delete from transcript_files")
        log = folder.resolve() / "tau-airline.jsonl"
        replayed = _replayed(store, log)
        stored = archive.stored(store, archive.import_paths(store, [log]).files)
        stored = agents.with_idleness(stored)
        _, rows = ranker.feature_rows(store, stored)
    settings = store.settings.mining
    failed, groups = labels(stored, outcomes)
    everything = np.ones(len(stored), dtype=bool)
    # The signals were revised while looking at the even-numbered tasks.
    unseen = np.array([int(outcomes[each.transcript.name].task) % 2 == 1 for each in stored])
    errors = np.array([any(call.failed for call in each.transcript.calls) for each in stored])
    suspicion = np.array([signals.suspicion(each.findings) for each in stored])
    miners = {
        "flag everything": ([(everything, everything)], everything),
        "tool errors alone": ([(errors, errors)], everything),
        "signals": ([(suspicion, suspicion >= settings.threshold)], everything),
        "signals, odd tasks": ([(suspicion, suspicion >= settings.threshold)], unseen),
    }
    for aim in (settings.precision, 0.8):
        runs = [ranker.cross_validate(rows, failed, groups, aim, seed) for seed in range(SEEDS)]
        miners[f"ranker, aiming at {aim:.0%}"] = (runs, everything)
        miners.setdefault("ranker, odd tasks", (runs, unseen))
    results = {}
    print(f"{'miner':24}{'recall':20}{'precision':20}AUC   each assignment of folds")
    for name, (runs, part) in miners.items():
        # Pooled over the assignments of folds. A task's rows stay one cluster, so repeats narrow no interval.
        flagged = np.concatenate([flags[part] for _, flags in runs])
        found = ranker.quality(flagged, np.tile(failed[part], len(runs)), np.tile(groups[part], len(runs)))
        auc = np.mean([roc_auc_score(failed[part], scores[part]) for scores, _ in runs])
        each = [
            f"{flags[failed & part].mean():.0%} at {failed[flags & part].mean():.0%}" for _, flags in runs
        ]
        results[name] = {
            "recall": found.recall,
            "precision": found.precision,
            "auc": float(auc),
            "each": each,
        }
        precision = found.precision.percent() if found.precision else ""
        print(f"{name:24}{found.recall.percent():20}{precision:20}{auc:.2f}  {', '.join(each)}")
    counts = {"transcripts": len(stored), "failed": int(failed.sum())}
    write_results("mine", counts | {"miners": results, "cases": replayed})


def _replayed(store: Store, log: Path) -> dict[str, int]:
    """Every transcript's case, against the log itself: its messages, and a model that says again what was said."""
    logged = {
        row["id"]: row["messages"] for row in map(json.loads, log.read_text(encoding="utf-8").splitlines())
    }
    with TemporaryDirectory() as folder:
        store = store.changed(mining={"folder": Path(folder), "cases": len(logged), "judge": False})
        drafts = mine(store, [log]).drafts
        assert drafts
        written = yaml.load(drafts.read_bytes(), yaml.CSafeLoader)["prompts"]
        names = {row["id"]: row["source"].partition(" in ")[0] for row in written}
        cases = load_cases(drafts)
    counts: Counter[str] = Counter()
    for case in cases:
        whole, start = logged[names[case.id]], len(case.messages)
        rest = list(takewhile(lambda message: message["role"] != "user", whole[start:]))
        model = Repeating(iter(message for message in rest if message["role"] == "assistant"))
        run = converse(model, case, Request(()), len(whole))
        kind = "successes" if case.category == "regression" else "failures"
        counts[kind] += 1
        counts[f"{kind} with the log's messages"] += _gist(case.messages) == _gist(whole[:start])
        counts[f"{kind} with the log's results"] += run.calls == calls_in(rest)
        if case.validator.never_calls or not needs_judge(case):
            counts[f"{kind} graded with no judge"] += 1
            counts[f"{kind} graded as logged"] += check(case, run, model).value == (kind == "successes")
    print(*(f"{name}: {count}" for name, count in sorted(counts.items())), sep="\n")
    return dict(counts)


@dataclass(frozen=True)
class Repeating:
    replies: Iterator[Message]
    identity: str = "the log"
    concurrency: int = 1

    def complete(self, request: Request) -> Reply:
        reply = next(self.replies, Message(role="assistant"))
        return Reply(reply.get("content") or "", "stop", 0, 0, asked_calls(reply))


def _gist(messages: Sequence[Message]) -> object:
    return [(message["role"], message.get("content") or "") for message in messages], calls_in(messages)


if __name__ == "__main__":
    main()
