"""The JSON that the endpoint accepts."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from strop.conversations import NO_NUL
from strop.llm import Messages, Refusal

Body = TypeVar("Body", bound=BaseModel)
MAX_OUTPUTS = 256


class OllamaOptions(BaseModel):
    num_predict: int | None = Field(None, strict=True)


class Chat(BaseModel):
    """What strop needs of a request that it translates or answers itself. Any other is the LLM's to judge."""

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
    explain: bool = False


class RankRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    prompt: str | Messages
    outputs: list[str] = Field(min_length=1, max_length=MAX_OUTPUTS)


def parsed(content: bytes, shape: type[Body]) -> Body:
    """Whatever its content type says, as `curl -d` and Ollama's examples give none."""
    try:
        return shape.model_validate_json(content)
    except ValidationError as error:
        deepest = max(error.errors(), key=lambda found: len(found["loc"]))
        where = ".".join(str(part) for part in deepest["loc"] if "[" not in str(part))
        raise Refusal(
            400, f"{where or 'The body'}: {deepest['msg'].removeprefix('Value error, ')}."
        ) from error
