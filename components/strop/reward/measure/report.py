"""What MLflow shows of a trained model: curves, test figures beside baselines, slices and plots."""

from typing import Any

import mlflow
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from mlflow.entities import Metric

from strop.labels import Labels
from strop.release import Estimate, difference, estimate, tracking
from strop.reward.measure import metrics
from strop.reward.train.calibrated import Fit
from strop.reward.train.loop import Trained
from strop.store import Store

LENGTHS = {"under 200": 0, "200 to 1,000": 200, "over 1,000": 1000}
MOST_SOURCES = 12


def log_training(store: Store, fit: Fit) -> None:
    """The chosen run's curves, and a nested run for each trial of the search."""
    for penalty, trial in fit.trials.items():
        with tracking.run(store, f"penalty {penalty:g}") as run_id:
            mlflow.log_param("penalty", penalty)
            _log_curve(run_id, trial)
    mlflow.log_params({"penalty": fit.penalty, "epochs_run": len(fit.trained.curve)})
    _log_curve(mlflow.active_run().info.run_id, fit.trained)


def log_report(
    trained: Trained,
    leads: np.ndarray,
    test: Labels,
    training: Labels,
    learning: dict[int, np.ndarray],
    validation_groups: np.ndarray,
    picks: dict[int, dict[str, Estimate]],
) -> str:
    """`learning` has each validation label's score by number of training labels. Returns the advice on labels."""
    tracking.log_estimates(
        {f"test_{name}": found for name, found in metrics.figures(leads, test, training).items()}
    )
    tracking.log_estimates(
        {f"pick_{size}_{name}": e for size, row in picks.items() for name, e in row.items()}
    )
    mlflow.log_metric("test_calibration_error", metrics.calibration_error(leads, test))
    curve = {size: estimate(scores, validation_groups) for size, scores in learning.items()}
    *_, half, whole = learning.values()
    gain = difference(whole, half, validation_groups)
    outlook = (
        "will very likely help" if gain.low > 0 else "may help" if gain.mean >= 0.005 else "may not help"
    )
    advice = (
        f"More labels {outlook}: the last doubling gave {gain.percent(signed=True)} points on validation."
    )

    lines = [
        "# Reward model report",
        "",
        advice,
        "",
        "| test slice | n | model | length alone |",
        "|---|--:|---|---|",
    ]
    scores = metrics.correctness(leads, test)
    length = metrics.correctness(metrics.baselines(test, training)[1], test)
    for name, rows in _slices(test).items():
        if rows.any():
            found = (estimate(s[rows], test["group_id"][rows]).percent() for s in (scores, length))
            lines.append(f"| {name} | {rows.sum()} | {' | '.join(found)} |")
    mlflow.log_text("\n".join(lines) + "\n", "report.md")
    mlflow.log_figure(_plots(trained, metrics.reliability(leads, test), curve, picks), "plots.png")
    return advice


def _log_curve(run_id: str, trained: Trained) -> None:
    points = [
        Metric(name, value, 0, epoch)
        for epoch, row in enumerate(trained.curve, 1)
        for name, value in row.items()
    ]
    mlflow.MlflowClient().log_batch(
        run_id, [*points, Metric("best_validation_loss", trained.validation_loss, 0, 0)]
    )


def _slices(test: Labels) -> dict[str, np.ndarray]:
    paired = test.is_pair
    slices: dict[str, Any] = {"pairs": paired, "thumbs (1 - Brier score)": ~paired}
    slices["pairs of similar length"] = paired & metrics.similar_length(test)
    band = np.digitize(test[["first_length", "second_length"]].max(axis=1), list(LENGTHS.values())) - 1
    slices |= {f"{name} characters": band == i for i, name in enumerate(LENGTHS)}
    for source in test["source"].value_counts().index[:MOST_SOURCES]:
        plain = "".join(c if c.isalnum() or c in " .-" else " " for c in source[:60])
        slices[f"from {plain}"] = test["source"] == source
    return {name: np.asarray(rows) for name, rows in slices.items()}


def _plots(
    trained: Trained, bins: pd.DataFrame, learning: dict[int, Estimate], picks: dict[int, dict[str, Estimate]]
) -> Figure:
    figure = Figure(figsize=(4 * (3 + bool(picks)), 3.4), layout="tight")
    loss, calibration, labels, *rest = figure.subplots(1, 3 + bool(picks))
    for name in trained.curve[0]:
        loss.plot(
            range(1, len(trained.curve) + 1), [row[name] for row in trained.curve], label=name.split("_")[0]
        )
    loss.set(title="Loss", xlabel="epoch")
    loss.legend()
    calibration.plot([0, 1], [0, 1], ":", color="grey")
    calibration.plot(bins["predicted"], bins["observed"], "o-")
    calibration.set(title="Calibration (test)", xlabel="predicted", ylabel="observed")
    _band(labels, learning, "model")
    labels.set(title="Learning curve (validation)", xlabel="training labels", ylabel="score")
    for axes in rest:
        for name in picks[max(picks)]:
            _band(axes, {size: row[name] for size, row in picks.items()}, name.replace("best_of_n", "model"))
        axes.set(title="True score of the pick (test)", xlabel="candidates")
        axes.legend()
    return figure


def _band(axes: Any, points: dict[int, Estimate], label: str) -> None:
    axes.plot(list(points), [e.mean for e in points.values()], "o-", label=label)
    axes.fill_between(
        list(points), [e.low for e in points.values()], [e.high for e in points.values()], alpha=0.15
    )
