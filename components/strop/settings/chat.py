from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, model_validator

from strop.settings.section import Section

LOCAL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
OLLAMA_URL = "http://127.0.0.1:11434"


class ChatSettings(Section):
    backend: Literal["local", "ollama", "openai"] | None = None
    """How to reach the LLM. Unless set, it is `openai` with a `url`, and this process without one."""
    url: str | None = Field(None, pattern=r"^https?://[^/\s]+\S*$")
    """Your LLM server's address, such as `http://127.0.0.1:11434`, with or without `/v1`."""
    model: str = Field(LOCAL_MODEL, min_length=1)
    """The server's name for the model, such as `qwen3`; in this process, a Hugging Face name or a folder."""
    judge_model: str | None = None
    """The model that judges answers, if it is not `model`."""
    api_key: SecretStr | None = None
    """Sent as a bearer token."""
    temperature: float = Field(0.8, ge=0, le=2)
    """For sampling answers. Judges use 0."""
    max_tokens: int = Field(2048, ge=1)
    """The longest reply, reasoning included."""
    context: int = Field(8192, ge=256)
    """The longest prompt read in this process, and the context asked of Ollama when strop's own work needs it."""
    think: bool | None = None
    """Turns a reasoning model's thinking on or off, on Ollama and in this process."""
    concurrency: int = Field(8, ge=1, le=256)
    """The most requests under way at once."""
    timeout: float = Field(600, gt=0)
    """Seconds to wait for one reply from a server."""
    retries: int = Field(3, ge=0)
    """Further tries after a lost connection, a timeout, or HTTP 408, 429 or 5xx."""
    yield_seconds: float = Field(60, ge=0)
    """How long a background request gives way to live traffic before it goes ahead regardless."""
    revision: str = ""
    """Change this to drop recorded replies when a server swaps weights without showing it in `/v1/models`."""

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if self.kind == "openai" and not self.url:
            raise ValueError("the openai backend needs chat.url")
        return self

    @property
    def kind(self) -> Literal["local", "ollama", "openai"]:
        return self.backend or ("openai" if self.url else "local")

    @property
    def address(self) -> str:
        """The base URL of the API in use; empty for a model in this process."""
        url = (self.url or OLLAMA_URL).rstrip("/")
        versioned = url if urlsplit(url).path else f"{url}/v1"
        return {"local": "", "ollama": url.removesuffix("/v1"), "openai": versioned}[self.kind]

    @property
    def configured(self) -> bool:
        """Whether the user has chosen an LLM of their own."""
        return (self.kind, self.model) != ("local", LOCAL_MODEL)
