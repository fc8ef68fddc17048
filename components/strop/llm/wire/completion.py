"""A reply, in either protocol, is a series of pieces: one whole completion, or the chunks of a stream.

Pieces stay the JSON that the LLM sent, so that fields strop has never heard of reach the client.
"""

from dataclasses import dataclass, field
from typing import Any

from strop.llm.messages import Message

Json = dict[str, Any]


@dataclass
class Completion:
    """The first choice of a reply, put together from its pieces."""

    model: str = ""
    parts: list[str] = field(default_factory=list)
    calls: dict[int, Json] = field(default_factory=dict)
    """Tool calls by position: `id`, `name`, and `arguments` as JSON text."""
    finish: str | None = None
    usage: Json = field(default_factory=dict)
    """Counts of tokens, by OpenAI's names."""
    logprobs: Any = None

    @property
    def text(self) -> str:
        return "".join(self.parts)

    @property
    def whole(self) -> bool:
        """Whether the model itself ended it."""
        return self.finish not in (None, "length", "model_length", "content_filter", "abort", "error")

    @property
    def transcript(self) -> str:
        """The text, then a line for each tool call."""
        calls = [f"{call['name']}({call['arguments']})" for call in self.calls.values()]
        return "\n".join(filter(None, [self.text, *calls]))

    @property
    def message(self) -> Message:
        calls: list[Any] = [{"id": call["id"], "function": call} for call in self.calls.values()]
        return Message(role="assistant", content=self.text, tool_calls=calls)
