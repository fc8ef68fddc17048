"""Who sent a request, and in which conversation, as far as the request says."""

from collections.abc import Mapping, Sequence

from strop.conversations import Conversation
from strop.llm import Json, Message

LONGEST = 200


def identified(headers: Mapping[str, str], body: Json, messages: Sequence[Message]) -> Conversation:
    """strop's own headers come first, then Open WebUI's, then the fields of OpenAI's and Anthropic's APIs."""
    metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
    users = [headers.get("x-strop-user"), headers.get("x-openwebui-user-id")]
    users += [body.get("user"), body.get("safety_identifier"), metadata.get("user_id")]
    return Conversation(
        tuple(messages),
        name=_first([headers.get("x-strop-conversation"), headers.get("x-openwebui-chat-id")]),
        user=_first(users),
        after=_first([body.get("previous_response_id")], None),
    )


def _first(given: Sequence[object], longest: int | None = LONGEST) -> str:
    return next((str(value)[:longest] for value in given if value), "")
