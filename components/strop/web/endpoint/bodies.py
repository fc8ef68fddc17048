"""The JSON that the endpoint accepts."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, model_validator

MAX_OUTPUTS = 256
NO_NUL = r"^[^\x00]*$"
Name = Annotated[str, Field(max_length=200, pattern=NO_NUL)]
Text = Annotated[str, Field(pattern=NO_NUL)]


class Part(BaseModel):
    text: str | None = None


class Function(BaseModel):
    name: str


class Call(BaseModel):
    function: Function | None = None


class ChatMessage(BaseModel):
    role: str
    content: str | list[Part] | None = None
    tool_calls: list[Call] | None = None
    images: list[str] | None = None


Messages = Annotated[list[ChatMessage], Field(min_length=1)]


class OllamaOptions(BaseModel):
    num_predict: int | None = Field(None, strict=True)


class Chat(BaseModel):
    """Only the fields that strop reads. The rest are the LLM's business, and reach it unchanged."""

    model_config = ConfigDict(strict=True)

    messages: Messages
    model: Name | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    options: OllamaOptions | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    temperature: float | None = None
    tools: list[dict[str, Any]] | None = None


class Score(BaseModel):
    model_config = ConfigDict(extra="forbid")

    prompt: str | Messages
    output: str


class Rank(BaseModel):
    model_config = ConfigDict(extra="forbid")

    prompt: str | Messages
    outputs: list[str] = Field(min_length=1, max_length=MAX_OUTPUTS)


class Feedback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    response_id: Name | None = None
    messages: Messages | None = None
    """In place of the id, for a client that cannot read it: the conversation, ending with the answer."""
    rater: Name = ""
    thumb: Literal["up", "down"] | StrictBool | None = None
    rating: int | None = Field(None, ge=1, le=5, strict=True)
    better_than: Name | None = None
    same_as: Name | None = None
    correction: Text | None = None

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        for names in (
            ["response_id", "messages"],
            ["thumb", "rating", "better_than", "same_as", "correction"],
        ):
            if sum(getattr(self, name) is not None for name in names) != 1:
                raise ValueError(f"give exactly one of {', '.join(names)}")
        return self


def plain(messages: list[ChatMessage]) -> list[dict[str, Any]]:
    return [message.model_dump() for message in messages]
