from typing import Literal

from pydantic import Field

from strop.settings.section import Section


class GateSettings(Section):
    approval: Literal["manual", "automatic"] = "manual"
    """`automatic` promotes a verified `better` verdict without asking."""
    error_budget: float = Field(0.05, gt=0, le=0.2)
    """The chance of replacing a champion with something no better, over all attempts against it."""
    growth: float = Field(0.25, ge=0)
    """How much the labels, or a text's test examples, must grow before a scheduled run makes another attempt."""
