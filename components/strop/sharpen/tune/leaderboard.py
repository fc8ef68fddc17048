"""What each strategy gains over one answer, and at what cost: in the store, and in MLflow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from psycopg.types.json import Jsonb
from pydantic import TypeAdapter

from strop.release import Estimate, difference, estimate, tracking
from strop.sharpen.tune.exam import Exam
from strop.store import Store

Report = Literal["leaderboard", "evaluation"]
HEADERS = ("strategy", "model", "score", "gain over one answer", "tokens", "n")


@dataclass(frozen=True)
class Standing:
    strategy: str
    model: str
    score: Estimate
    gain: Estimate
    tokens: float
    """For each prompt, the first answer included."""
    graded_by: str
    verified: bool

    def cells(self) -> tuple[object, ...]:
        gain = self.gain.percent(signed=True)
        return self.strategy, self.model, self.score.percent(), gain, round(self.tokens), self.gain.n


STANDINGS = TypeAdapter(list[Standing])


def standing(
    exam: Exam,
    strategy: str,
    truth: np.ndarray,
    tokens: np.ndarray,
    one: np.ndarray,
    model: str | None = None,
) -> Standing:
    """`one` is the score of a single answer to each of the exam's tasks."""
    known, grader = exam.graded(truth, one), exam.grader.identity
    groups = exam.groups[known]
    return Standing(
        strategy,
        model or exam.models.settings.chat.model,
        estimate(truth[known], groups),
        difference(truth[known], one[known], groups),
        float(tokens[known].mean()),
        grader.name if grader.kind == "own" else grader.kind,
        exam.verified,
    )


def grading_note(standings: Sequence[Standing]) -> str:
    known = {"checks": "the prompts' checks", "judge": "the judge", "reward": "the reward model"}
    first = standings[0]
    grader = known.get(first.graded_by, f"your scorer {first.graded_by}")
    if first.verified:
        return f"Graded by {grader}, which took no part in selection."
    return (
        f"Unverified: graded by {grader}, which had a part in selection. "
        "Review the answers blind on the Compare page (`strop up`), or give the prompts checks."
    )


def stored_standings(store: Store, report: Report = "leaderboard") -> list[Standing]:
    """From the latest `strop tune`, or the latest evaluation."""
    sql = "select standings from sharpening_reports where goal_id = %s and kind = %s"
    rows = store.query(sql, [store.goal_id, report])
    return STANDINGS.validate_python(rows[0]["standings"]) if rows else []


def publish(store: Store, report: Report, standings: list[Standing]) -> None:
    """Store the standings, and log them with a plot of quality against tokens to the active MLflow run."""
    import mlflow
    from matplotlib.figure import Figure

    store.query(
        """insert into sharpening_reports values (%s, %s, %s) on conflict (goal_id, kind)
           do update set standings = excluded.standings, created_at = now()""",
        [store.goal_id, report, Jsonb(STANDINGS.dump_python(standings, mode="json"))],
    )
    mlflow.log_text(markdown(standings), f"{report}.md")
    tracking.log_estimates(
        {f"gain/{s.strategy}": s.gain for s in standings if s.strategy.replace(" ", "").isalnum()}
    )
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    several = len({found.model for found in standings}) > 1
    for found in standings:
        mean, low, high = (100 * x for x in (found.gain.mean, found.gain.low, found.gain.high))
        axes.errorbar(found.tokens, mean, [[mean - low], [high - mean]], fmt="o", color="C0", elinewidth=0.6)
        label = found.strategy + (f"@{found.model}" if several else "")
        axes.annotate(
            label, (found.tokens, mean), (4, 4), textcoords="offset points", fontsize=8, parse_math=False
        )
    axes.axhline(0, color="grey", linewidth=0.6)
    axes.set(xlabel="tokens for each prompt", ylabel="gain over one answer, in points (95% interval)")
    mlflow.log_figure(figure, "quality_against_tokens.png")


def markdown(standings: Sequence[Standing]) -> str:
    rows = [HEADERS, ["---"] * len(HEADERS), *(found.cells() for found in standings)]
    return "\n".join([*(f"| {' | '.join(map(str, row))} |" for row in rows), "", grading_note(standings)])
