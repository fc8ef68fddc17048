from pydantic import Field, SecretStr, field_validator

from strop.settings.section import Section


class MonitorSettings(Section):
    error_budget: float = Field(0.05, gt=0, le=0.2)
    """The chance of ever rolling back a champion that is no worse than its predecessor."""
    roll_back: bool = True
    """`false` only warns about a champion that is worse."""
    judge: bool = True
    """Whether your LLM grades a trial's traffic, when no scorer of your own can."""
    drift_sample: int = Field(200, ge=40)
    """How many recent prompts are compared with as many from before the reward model was trained."""
    webhook: SecretStr | None = None
    """An address that is sent each proposal and rollback as JSON, with a `text` field for chat tools."""

    @field_validator("webhook")
    @classmethod
    def _http(cls, webhook: SecretStr | None) -> SecretStr | None:
        if webhook and not webhook.get_secret_value().startswith(("http://", "https://")):
            raise ValueError("it must begin with http:// or https://")
        return webhook
