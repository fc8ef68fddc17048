"""The slices of a goal's labels that a change must not leave clearly worse off."""

import numpy as np
import pandas as pd

from strop.labels.table import Labels

DOMINANT = 2
"""A rater dominates who gave more than this many times the average rater's labels."""


def served_slices(labels: Labels) -> dict[str, np.ndarray]:
    """The rows of each agent, origin and crowd of raters. No one rater is a slice, so no one can veto."""
    slices = _each(labels["agent"], "agent {}", "prompts with no agent") | _each(labels["origin"], "{}")
    people = (labels["origin"] == "people").to_numpy()
    named = people & (labels["rater"] != "").to_numpy()
    if named.any() and (people & ~named).any():
        slices |= {"named raters": named, "raters with no name": people & ~named}
    counts = labels["rater"][named].value_counts()
    crowd = counts.index[counts <= DOMINANT * counts.mean()]
    if 1 < len(crowd) < len(counts):
        slices["the raters besides the busiest"] = named & labels["rater"].isin(crowd).to_numpy()
    return slices


def source_slices(labels: Labels) -> dict[str, np.ndarray]:
    return _each(labels["source"], "source {}")


def _each(column: pd.Series, title: str, blank: str = "the rest") -> dict[str, np.ndarray]:
    codes, names = pd.factorize(column, sort=True)
    titles = [title.format(name[:60]) if name else blank for name in names]
    return {title: codes == code for code, title in enumerate(titles)} if len(names) > 1 else {}
