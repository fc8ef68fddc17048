from typing import Literal

from pydantic import Field

from strop.settings.section import Section

MIN_INHERITED = 40


class ExtractSettings(Section):
    strategy: Literal["margin", "best_worst"] = "margin"
    """How rated outputs become pairs: every pair above the margin, or a prompt's best against its worst."""
    margin: float = Field(0, ge=0)
    """Two ratings must differ by more than this, in their own units."""
    per_prompt: int = Field(16, ge=1)
    """The most pairs made from one prompt's ratings."""
    agent: str | None = None
    """Use only this agent's prompts."""
    limit: int | None = Field(None, ge=1)
    """Use at most this many labels, the same ones every time."""


class ValidationSettings(Section):
    min_labels: int = Field(100, ge=20)
    """The fewest pairs and thumbs that a run trains on."""
    max_set_aside: float = Field(0.25, ge=0, le=1)
    """The largest share of labels that may be set aside before the run stops."""

    def fewest(self, inherited: bool) -> int:
        """Training that starts from another goal's model needs fewer labels."""
        return min(self.min_labels, MIN_INHERITED) if inherited else self.min_labels
