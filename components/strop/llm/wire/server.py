"""A chat model on a server."""

import json
import re
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace

from strop.errors import ServiceError
from strop.llm.chat import PromptTooLong, Reply, Request
from strop.llm.messages import content_text
from strop.llm.wire import translation
from strop.llm.wire.completion import Completion, Json
from strop.llm.wire.dialect import Dialect
from strop.llm.wire.ollama import OLLAMA
from strop.llm.wire.openai import OPENAI
from strop.llm.wire.transport import Refused, call, is_ollama, misunderstood, optional, retried, started
from strop.settings.chat import ChatSettings

SMALLEST_CONTEXT = 512
# Chinese, Japanese and Thai put no spaces between words, and no tokenizer averages three characters of them.
WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,3}|[^\s\u0e00-\u0e7f\u3040-\u9fff]+")
NO_SCHEMA = re.compile(r"response_format|json_schema|structured|grammar|guided|\bformat\b", re.IGNORECASE)
NO_ROOM = re.compile(r"max_tokens|in the completion|output tokens")


@dataclass
class Remote:
    settings: ChatSettings
    ollama: bool | None = None

    def fingerprint(self) -> str:
        return started(self._digest() if self.settings.kind == "ollama" else self._listing()).result()

    def submit(self, request: Request) -> Future[Reply]:
        return started(self._complete(request))

    async def _complete(self, request: Request) -> Reply:
        dialect, body = await self._body(request)
        wanted = self.settings.context
        if request.options is not None or dialect is not OLLAMA or body["options"]["num_ctx"] >= wanted:
            return await self._sent(dialect, request, body)
        # Only work that does not fit the loaded context is worth loading the model again.
        with suppress(PromptTooLong):
            reply = await self._sent(dialect, request, body)
            if reply.tokens < body["options"]["num_ctx"]:
                return reply
        return await self._sent(dialect, request, OLLAMA.request(self.settings, request, wanted))

    async def _sent(self, dialect: Dialect, request: Request, body: Json) -> Reply:
        while True:
            try:
                answer = await call(self.settings, dialect.path, body)
                break
            except (Refused, PromptTooLong) as error:
                if (request.options is not None and not request.schema) or not (
                    body := _amended(body, error)
                ):
                    raise
        try:
            return _reply(dialect, request, body, answer)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise misunderstood(self.settings, dialect.path, json.dumps(answer)) from error

    async def _body(self, request: Request) -> tuple[Dialect, Json]:
        settings, theirs = self.settings, request.options is not None
        if theirs and request.protocol == "openai":
            return OPENAI, OPENAI.resent(settings.model, request)
        if self.ollama is None:
            self.ollama = await retried(settings, settings.address, lambda: is_ollama(settings))
        if theirs:
            body = OLLAMA.resent(settings.model, request)
            return (OLLAMA, body) if self.ollama else (OPENAI, translation.openai_request(body))
        if self.ollama:
            return OLLAMA, OLLAMA.request(settings, request, await self._context())
        return OPENAI, OPENAI.request(settings, request)

    async def _context(self) -> int:
        """The size that Ollama has the model loaded with, as any other makes it load the model again."""
        if (sizes := await self._loaded()) == []:
            # With no messages, Ollama loads the model as it would for a caller who names no size.
            await call(
                self.settings, OLLAMA.path, {"model": self.settings.model, "messages": [], "stream": False}
            )
            sizes = await self._loaded()
        return (sizes and sizes[0]) or self.settings.context

    async def _loaded(self) -> list[int | None] | None:
        """The model's context size if it is loaded, or None from a server that does not say."""
        if (running := await optional(self.settings, "/api/ps")) is None:
            return None
        return [
            m.get("context_length") for m in running.get("models") or () if m["name"].lower() in self._names()
        ]

    def _names(self) -> tuple[str, str]:
        return self.settings.model.lower(), f"{self.settings.model.lower()}:latest"

    async def _digest(self) -> str:
        tags, (name, latest) = await call(self.settings, "/api/tags", None), self._names()
        try:
            digests = {m["name"].lower(): m["digest"] for m in tags["models"]}
        except (LookupError, TypeError) as error:
            raise misunderstood(self.settings, "/api/tags", json.dumps(tags)) from error
        if digest := digests.get(name) or digests.get(latest):
            return digest
        raise ServiceError(f"Ollama has no model {name}. Run `ollama pull {name}`, or set STROP_CHAT__MODEL.")

    async def _listing(self) -> str:
        listing = await optional(self.settings, "/v1/models")
        models = (listing.get("data") if isinstance(listing, dict) else None) or []
        name = self.settings.model
        entry = next((m for m in models if m.get("id") in (name, f"{name}:latest")), None)
        # A server with one model, such as llama.cpp's, answers to any name.
        entry = dict(entry or (models[0] if len(models) == 1 else {}))
        # vLLM and llama.cpp fill these with random ids, whether it is loaded, and the time of the request.
        entry.pop("permission", None)
        if entry.pop("status", None):
            entry.pop("meta", None)
        if abs((entry.get("created") or 0) - time.time()) < 5:
            del entry["created"]
        return json.dumps([self.settings.address, entry], sort_keys=True)


def _amended(body: Json, error: Refused | PromptTooLong) -> Json:
    """One of strop's own requests without what the server objected to, or nothing if that was not it."""
    said = error.said if isinstance(error, Refused) else str(error)

    def without(*names: str) -> Json:
        rest = {name: value for name, value in body.items() if name not in names}
        return rest if rest != body else {}

    if isinstance(error, PromptTooLong):
        # vLLM wants room for the longest reply allowed. Given no limit, it uses the room that there is.
        return without("max_tokens", "max_completion_tokens") if NO_ROOM.search(said) else {}
    if "max_completion_tokens" in said and "max_tokens" in body:
        return without("max_tokens") | {"max_completion_tokens": body["max_tokens"]}
    return without("response_format", "format") if NO_SCHEMA.search(said) else {}


def _reply(dialect: Dialect, request: Request, body: Json, answer: Json) -> Reply:
    dialect.read(answer, got := Completion())
    if not got.finish:
        raise ValueError("It holds no finished answer.")
    sent = " ".join(content_text(message.get("content")) for message in request.messages)
    reply = got.reply(len(sent))
    # A caller's own request is answered as it was for them, cut or not.
    if request.options is None and got.usage.get("prompt_tokens"):
        context = body.get("options", {}).get("num_ctx")
        _refuse_if_cut(sent, reply.prompt_tokens, context)
        # Ollama made room for the rest of the reply by forgetting part of the prompt.
        if context and reply.tokens > context:
            return replace(reply, finish="length")
    return reply


def _refuse_if_cut(sent: str, read: int, context: int | None) -> None:
    """Some servers drop the front of a long prompt and answer 200. No word is less than a token."""
    # Older releases of Ollama ignore `truncate`, and show a cut only in the count.
    if context and read >= context:
        raise PromptTooLong(f"Ollama cut the prompt to {read:,} tokens. Raise chat.context.")
    if (words := len(WORD.findall(sent))) > max(read, SMALLEST_CONTEXT):
        raise PromptTooLong(
            f"The LLM server read only {read:,} tokens of a prompt of {words:,} words. "
            "Raise its context size; for Ollama, raise chat.context."
        )
