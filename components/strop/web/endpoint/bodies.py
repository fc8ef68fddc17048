"""The JSON that the endpoint accepts."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from strop.conversations import NO_NUL
from strop.llm import Messages

MAX_OUTPUTS = 256


class OllamaOptions(BaseModel):
    num_predict: int | None = Field(None, strict=True)


class Chat(BaseModel):
    """Only the fields that strop reads. The rest are the LLM's business, and reach it unchanged."""

    model_config = ConfigDict(strict=True)

    messages: Messages
    model: str | None = Field(None, max_length=200, pattern=NO_NUL)
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    options: OllamaOptions | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    temperature: float | None = None
    tools: list[dict[str, Any]] | None = None


class ScoreRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    prompt: str | Messages
    output: str


class RankRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    prompt: str | Messages
    outputs: list[str] = Field(min_length=1, max_length=MAX_OUTPUTS)
