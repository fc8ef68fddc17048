"""A pretrained reward model, or any sequence classifier, in this process or on a server."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

from strop.errors import ServiceError
from strop.llm import Message, checkpoint, classifier, concurrently, content_text, redact, redact_values
from strop.scoring.scorer import Answer, Identity, Question, Score
from strop.settings.reward import Precision, PretrainedSettings

SECONDS, AT_ONCE = 120, 2
QUESTION_CHARACTERS = 1000


@dataclass(frozen=True)
class Pretrained:
    settings: PretrainedSettings
    precision: Precision = "float32"

    @cached_property
    def identity(self) -> Identity:
        name, settings = str(self.settings.model), self.settings
        version = "" if settings.url else f"{checkpoint(name).digest} {settings.tokens} {self.precision}"
        return Identity("own", f"pretrained:{name}", version)

    def score(self, question: Question, answers: Sequence[Answer]) -> list[Score]:
        """From 0 to 1. Reward models give values as far out as 20, which a plain sigmoid would make all equal."""
        values = self.values([question.chat()] * len(answers), [answer.text for answer in answers])
        return [Score(0.5 + math.atan(value / 2) / math.pi) for value in values]

    def values(self, chats: Sequence[Sequence[Message]], outputs: Sequence[str]) -> list[float]:
        """Its own numbers. With several labels, the last is taken as the good one, and the first as the bad."""
        asked = list(zip(chats, outputs, strict=True))
        if self.settings.url:
            found = list(concurrently(lambda one: self._served(*one), asked, AT_ONCE))
        elif (model := classifier(str(self.settings.model), self.precision)).tokenizer.chat_template:
            found = [model.chat(_answered(*one), self.settings.tokens).tolist() for one in asked]
        else:
            found = model.pairs(
                [(_question(chat), output) for chat, output in asked], self.settings.tokens
            ).tolist()
        return [logits[-1] - (logits[0] if len(logits) > 1 else 0) for logits in found]

    def _served(self, chat: Sequence[Message], output: str) -> list[float]:
        import requests

        chat, output = redact_values(list(chat)), redact(output)
        url, key = str(self.settings.url), self.settings.api_key
        ranks, place = url.endswith("/rerank"), urlsplit(url).netloc.rpartition("@")[2]
        body: dict[str, object] = (
            {"query": _question(chat), "documents": [output or " "]}
            if ranks
            else {
                "messages": _answered(chat, output),
                "add_generation_prompt": False,
                "use_activation": False,
            }
        )
        headers = {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}
        try:
            reply = requests.post(
                url, json=body | {"model": self.settings.model}, headers=headers, timeout=SECONDS
            )
        except requests.RequestException as error:
            raise ServiceError(
                f"The pretrained model at {place} could not be reached ({type(error).__name__}). Start its server."
            ) from None
        try:
            found = (
                [reply.json()["results"][0]["relevance_score"]] if ranks else reply.json()["data"][0]["probs"]
            )
            if found and all(map(math.isfinite, found)):
                return found
        except (ValueError, LookupError, TypeError):
            pass
        raise ServiceError(
            f"The pretrained model at {place} gave no score: HTTP {reply.status_code}, {reply.text[:200]}"
        )


def _answered(chat: Sequence[Message], output: str) -> list[Message]:
    return [*chat, Message(role="assistant", content=output)]


def _question(chat: Sequence[Message]) -> str:
    """A model that reads two texts has a short window, so it is given the last question alone."""
    asked = next((m for m in reversed(chat) if m["role"] == "user"), chat[-1])
    return content_text(asked.get("content"))[-QUESTION_CHARACTERS:]
