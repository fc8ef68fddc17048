"""Check extracted labels with Great Expectations. Bad rows are set aside, and a bad set stops the run."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import pandas as pd

from strop.conversations import Split
from strop.labels.table import Labels
from strop.settings.labels import ValidationSettings

SPLITS = get_args(Split)
MIN_PER_SPLIT = 5
MORE = (
    "Add more with `strop import FILE`, collect them on the review pages (`strop up`), "
    "or make them from bare prompts with `strop bootstrap`."
)


@dataclass(frozen=True)
class Validation:
    labels: Labels
    set_aside: Labels
    """The bad rows, with a `reason`."""
    settings: ValidationSettings

    @cached_property
    def problem(self) -> str | None:
        """Why this set must not be trained on."""
        return _problem(self.labels, self.set_aside, self.settings)

    @property
    def too_few(self) -> bool:
        """Whether the problem is only that more labels are needed."""
        return bool(self.problem and self.problem.endswith(MORE))

    def without(self, outputs: set[int]) -> "Validation":
        """Also set aside the labels of outputs whose features could not be made."""
        bad = self.labels.involves(list(outputs))
        lost = self.labels[bad].assign(reason="its features could not be made")
        return Validation(self.labels[~bad], pd.concat([self.set_aside, lost]), self.settings)

    def summary(self) -> dict[str, Any]:
        labels = self.labels
        return {
            "pairs": int(labels.is_pair.sum()),
            "ties": int(labels.is_tie.sum()),
            "conflicts": int(labels["conflict"].sum()),
            "thumbs": int(labels.is_thumb.sum()),
            **{split: int((labels["split"] == split).sum()) for split in SPLITS},
            "set_aside": self.set_aside["reason"].value_counts().to_dict(),
        }

    def markdown(self) -> str:
        """Counts and row ids, and never a user's text."""
        counts = self.summary()
        counts |= {f"set aside: {reason}": n for reason, n in counts.pop("set_aside").items()}
        lines = ["# Validation", "", self.problem or "Passed.", "", "| labels | count |", "| --- | ---: |"]
        lines += [f"| {name} | {count:,} |" for name, count in counts.items()]
        if len(self.set_aside):
            lines += ["", "| output set aside (first 100) | reason |", "| --- | --- |"]
            lines += [f"| {row.first} | {row.reason} |" for row in self.set_aside.head(100).itertuples()]
        return "\n".join(lines) + "\n"


def validate(labels: Labels, settings: ValidationSettings, inherited: bool = False) -> Validation:
    """`inherited` says that training starts from another goal's model, which needs fewer labels."""
    settings = settings.model_copy(update={"min_labels": settings.fewest(inherited)})
    labels = labels.reset_index(drop=True)
    reasons = pd.Series(None, index=labels.index, dtype=object)
    # Great Expectations passes an empty frame, so that case is left to the size check.
    for reason, rows in (_unexpected(labels) if len(labels) else {}).items():
        reasons[rows] = reason
    kept = labels[reasons.isna()].reset_index(drop=True)
    set_aside = labels.assign(reason=reasons)[reasons.notna()]
    return Validation(kept, set_aside, settings)


def _unexpected(labels: Labels) -> dict[str, list[int]]:
    import great_expectations as gx
    from great_expectations import expectations as expect
    from great_expectations.data_context.types import base

    frame = pd.DataFrame(labels[["target", "weight"]]).assign(
        distinct=labels["first"] != labels["second"],
        placed=labels["split"].isin(SPLITS),
    )
    rules = {
        "it has no target": expect.ExpectColumnValuesToNotBeNull(column="target"),
        "its target is out of range": expect.ExpectColumnValuesToBeBetween(
            column="target", min_value=0, max_value=1
        ),
        "it has no weight": expect.ExpectColumnValuesToBeBetween(
            column="weight", min_value=0, strict_min=True
        ),
        "it has no split": expect.ExpectColumnValuesToBeInSet(column="placed", value_set=[True]),
        "its two outputs are the same": expect.ExpectColumnValuesToBeInSet(
            column="distinct", value_set=[True]
        ),
    }
    context = gx.get_context(
        base.DataContextConfig(
            store_backend_defaults=base.InMemoryStoreBackendDefaults(),
            progress_bars=base.ProgressBarsConfig(globally=False),
            analytics_enabled=False,
        ),
        mode="ephemeral",
    )
    source = context.data_sources.add_pandas("strop").add_dataframe_asset("labels")
    batch = source.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
    results = {reason: batch.validate(rule, result_format="COMPLETE") for reason, rule in rules.items()}
    return {
        reason: found.result["unexpected_index_list"]
        for reason, found in results.items()
        if not found.success
    }


def _problem(kept: Labels, set_aside: Labels, settings: ValidationSettings) -> str | None:
    total = len(kept) + len(set_aside)
    if not total:
        return f"This goal has no pairs or thumbs to learn from. {MORE}"
    if len(set_aside) > settings.max_set_aside * total:
        return (
            f"{len(set_aside):,} of {total:,} labels were set aside, most because {set_aside['reason'].mode()[0]}. "
            "Fix them, or raise validation.max_set_aside."
        )
    if len(kept) < settings.min_labels:
        return f"There are {len(kept)} usable labels, and training needs {settings.min_labels}. {MORE}"
    if kept.is_thumb.all() and kept["target"].nunique() == 1:
        return (
            f"All {len(kept):,} ratings are the same, so nothing tells a good answer from a bad one. {MORE}"
        )
    if leaking := int(kept[["group_id", "split"]].drop_duplicates()["group_id"].duplicated().sum()):
        return f"{leaking} groups are in more than one split, so a test would leak. Import into a new home."
    for split in SPLITS:
        rows = kept[kept["split"] == split]
        if (count := len(rows.decided() if split == "test" else rows)) < MIN_PER_SPLIT:
            return f"Only {count} labels can serve as the {split} split: there are too few distinct prompts. {MORE}"
    return None
