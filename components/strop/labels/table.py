"""Labels as columns. Each row is a pair, which compares two outputs, or a thumb, which rates one."""

import numpy as np
import pandas as pd

NO_RIVAL = 0
"""What a thumb has in the column `second`, here and in stored snapshots."""
TIE = 0.5


class Labels(pd.DataFrame):
    """`target` is how likely the output `first` is to beat `second`, or for a thumb, to be liked."""

    @property
    def _constructor(self) -> type["Labels"]:
        # pandas' hook for subclasses: a selection of labels is labels too.
        return Labels

    @property
    def is_pair(self) -> np.ndarray:
        return self["second"].to_numpy() != NO_RIVAL

    @property
    def is_thumb(self) -> np.ndarray:
        return ~self.is_pair

    @property
    def is_tie(self) -> np.ndarray:
        return self.is_pair & (self["target"].to_numpy() == TIE)

    def pairs(self) -> "Labels":
        return self[self.is_pair]

    def thumbs(self) -> "Labels":
        return self[self.is_thumb]

    def winner_first(self) -> "Labels":
        """The pairs that one output won, as `first`, and the thumbs that are up."""
        won = self["target"] > TIE
        return pd.concat([self[won], self[self.is_pair & (self["target"] < TIE)].flipped()]).sort_index()

    def flipped(self) -> "Labels":
        """Pairs as seen from their second output."""
        return self.assign(
            first=self["second"],
            second=self["first"],
            first_length=self["second_length"],
            second_length=self["first_length"],
            target=1 - self["target"],
        )

    def outputs(self) -> list[int]:
        return np.union1d(self["first"], self["second"][self.is_pair]).tolist()

    def involves(self, outputs: list[int]) -> pd.Series:
        return self["first"].isin(outputs) | self["second"].isin(outputs)

    def decided(self) -> "Labels":
        """Those that can test a model: no ties, and none chosen by a model."""
        return self[self["evidence"] & ~self.is_tie]

    def testable(self, fewest: int = 1) -> "Labels":
        """The decided ones, without a judge's unless there are too few others."""
        usable = self.decided()
        independent = usable[usable["origin"] != "judge"]
        return independent if len(independent) >= fewest else usable
