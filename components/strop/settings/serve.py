from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from strop.settings.section import Section

LOOPBACK = ("127.0.0.1", "localhost", "::1")


class ServeSettings(Section):
    host: str = "127.0.0.1"
    """The address that the endpoint and the review pages listen on."""
    port: int = Field(7876, ge=1, le=65535)
    """Their port."""
    token: SecretStr | None = Field(None, min_length=8)
    """The API key for applications. Without it, one is made and kept in `serve/token` in the home."""
    require_token: bool = True
    """`false` lets any program on this machine call the API. It is allowed only on loopback."""
    system_prompt: str | None = None
    """A text asset to put in every request. Unset, `system` goes into those that hold its old text."""
    sharpen_seconds: float = Field(30, gt=0)
    """How long sharpening may add to a request before the plain answer is sent."""
    score_seconds: float = Field(5, gt=0)
    """How long a request waits for one wave of answers to be scored before the best so far is sent."""
    trial_share: float | None = Field(None, ge=0, le=0.5)
    """The predecessor's share of conversations in a trial. Unset, 0.1 with much feedback and 0.5 with little."""
    trial_days: float = Field(14, ge=0)
    """How long after the promotion it does so."""
    max_body_bytes: int = Field(4_000_000, ge=1000)
    """A larger request gets 413."""
    max_requests: int = Field(128, ge=1)
    """The most requests under `/v1` and `/api` in progress or waiting. The next gets 429."""
    retention_days: float | None = Field(None, gt=0)
    """Delete a logged prompt, and all made from it, this long after it was last asked. Unset keeps it."""

    @model_validator(mode="after")
    def _open_only_on_loopback(self) -> Self:
        if not self.require_token and self.host not in LOOPBACK:
            raise ValueError(f"require_token may be false only on loopback, and host is {self.host}")
        return self

    @field_validator("system_prompt")
    @classmethod
    def _a_text(cls, name: str | None) -> str | None:
        if name in ("reward", "policy"):
            raise ValueError(f"{name} is not a text asset")
        return name

    @property
    def prompt_asset(self) -> str:
        return self.system_prompt or "system"

    @property
    def url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"
