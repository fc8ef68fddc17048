"""How many failed airline transcripts the miner finds, and at what precision, with and without labels."""

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.workspace import cached_store, data, write_results
from strop.mining import agents, archive, ranker, signals
from strop.mining.outcomes import labels, read_outcomes

SEEDS = 5


def main() -> None:
    folder = data("transcripts/openai-messages")
    outcomes = read_outcomes(folder / "tau-airline-outcomes.jsonl")
    with cached_store("mine") as store:
        store = store.changed(features={"preset": "fast"})
        # Findings are stored with their transcripts, and must be today's.
        store.query("delete from transcript_files")
        stored = archive.stored(
            store, archive.import_paths(store, [folder.resolve() / "tau-airline.jsonl"]).files
        )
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
    write_results("mine", {"transcripts": len(stored), "failed": int(failed.sum()), "miners": results})


if __name__ == "__main__":
    main()
