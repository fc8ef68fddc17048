"""Who sent a request, and in which conversation, as far as the request says."""

from collections.abc import Mapping, Sequence

from strop.conversations import Conversation, stored_name
from strop.llm import Json, Message


def identified(headers: Mapping[str, str], body: Json, messages: Sequence[Message]) -> Conversation:
    """strop's own headers come first, then Open WebUI's, then the fields of OpenAI's and Anthropic's APIs."""
    metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}

    def header(name: str) -> str:
        """The server reads a header's bytes as Latin-1, and a name in a path or a command is UTF-8."""
        return headers.get(name, "").encode("latin-1").decode(errors="backslashreplace")

    users: list[object] = [header("x-strop-user"), header("x-openwebui-user-id")]
    users += [body.get("user"), body.get("safety_identifier"), metadata.get("user_id")]
    return Conversation(
        tuple(messages),
        name=stored_name(_first([header("x-strop-conversation"), header("x-openwebui-chat-id")])),
        user=_first(users),
        after=_first([body.get("previous_response_id")]),
    )


def _first(given: Sequence[object]) -> str:
    return next((str(value) for value in given if value not in (None, "")), "")
