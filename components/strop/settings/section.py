from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A table of strop.toml. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)
