"""The slices of a goal's labels that a change must not leave worse off."""

import numpy as np
import pandas as pd

from strop.labels.table import Labels

DOMINANT = 2
"""A rater is busy who gave more than this many times the average rater's labels."""
CROWD, OTHER_AGENTS = "the raters besides the busiest", "the agents besides the busiest"


def served_slices(labels: Labels) -> dict[str, np.ndarray]:
    """The rows of each agent and origin, and of the crowd. No one rater is a slice, so no one can veto."""
    slices = _each(labels["agent"], "agent {}", "prompts with no agent") | _each(labels["origin"], "{}")
    people, crowd = _crowd(labels)
    return slices | ({CROWD: crowd} if 0 < crowd.sum() < people.sum() else {})


def source_slices(labels: Labels) -> dict[str, np.ndarray]:
    return _each(labels["source"], "source {}")


def outvoted_slices(labels: Labels) -> dict[str, np.ndarray]:
    """The rest, wherever a few raters or one agent hold most of the labels and so decide the mean."""
    people, crowd = _crowd(labels)
    agents = pd.factorize(labels["agent"])[0]
    others = agents != np.bincount(agents).argmax()
    found = {CROWD: (crowd, people.sum()), OTHER_AGENTS: (others, len(labels))}
    return {name: rows for name, (rows, whole) in found.items() if 0 < rows.sum() < whole / 2}


def _crowd(labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """People's rows, and those of the raters who are not busy, if there are several."""
    people = (labels["origin"] == "people").to_numpy()
    raters = pd.factorize(labels["rater"])[0]
    # A label with no name on it may be anyone's.
    raters = np.where(labels["rater"] == "", len(labels) + np.arange(len(labels)), raters)
    _, rater, counts = np.unique(raters[people], return_inverse=True, return_counts=True)
    quiet, crowd = counts <= DOMINANT * people.sum() / max(len(counts), 1), np.zeros_like(people)
    crowd[people] = quiet[rater] & (quiet.sum() > 1)
    return people, crowd


def _each(column: pd.Series, title: str, blank: str = "the rest") -> dict[str, np.ndarray]:
    codes, names = pd.factorize(column, sort=True)
    titles = [title.format(name[:60]) if name else blank for name in names]
    return {title: codes == code for code, title in enumerate(titles)} if len(names) > 1 else {}
