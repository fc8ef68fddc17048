import argparse
from typing import Any

from benchmarks.reward import accuracy, candidates, judged, scale, scoring, speed
from benchmarks.reward.folds import FEATURES
from benchmarks.workspace import cached_store, write_results
from strop.release.statistics import Estimate

SETS = ["ragtruth", "gsm8k", "ifeval", "sample", "new-kinds"]
PARTS = ["pandalm", "human", *SETS, "reader", "speed", "scoring", "scale"]


def cell(value: Any) -> str:
    if isinstance(value, Estimate):
        return f"{value.percent()} n={value.n}"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def show(title: str, rows: dict[str, dict[str, Any]]) -> None:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    print(f"\n| {title} | {' | '.join(columns)} |\n{'| --- ' * (len(columns) + 1)}|")
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(cell(row.get(column, '')) for column in columns)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Reward-model accuracy and speed beside the alternatives.")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--presets", nargs="+", choices=FEATURES, default=["default", "fast"])
    parser.add_argument("--rivals", action="store_true", help="also train a linear probe and TRL")
    parser.add_argument(
        "--share", type=float, default=0.1, help="of the prompts, on which the reference is run"
    )
    arguments = parser.parse_args()
    results: dict[str, Any] = {}
    with cached_store("reward") as store:
        for part in arguments.parts:
            if part == "human":
                tables = accuracy.human(store, arguments.presets, arguments.rivals)
            elif part == "pandalm":
                tables = judged.measure(store.changed(goal=part))
            elif part == "reader":
                tables = speed.reader(store)
            elif part == "speed":
                tables = speed.measure(
                    store,
                    [p for p in arguments.presets if p in ("default", "accurate", "fast")],
                    arguments.share,
                )
            elif part == "scoring":
                tables = {"Scoring from cached features": scoring.measure(store, arguments.presets)}
            elif part == "scale":
                tables = {"Features cached": scale.measure()}
            else:
                tables = {part: {f"strop {p}": candidates.measure(store, part, p) for p in arguments.presets}}
            for title, rows in tables.items():
                show(title, rows)
            results |= tables
    write_results("reward", results)


if __name__ == "__main__":
    main()
