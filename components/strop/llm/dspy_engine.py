"""A chat model as a DSPy language model, so that DSPy shares strop's limits, retries and replay."""

import threading
from collections import Counter
from typing import Any

import dspy
from dspy import lm15

from strop.llm.chat import ChatModel, Request
from strop.llm.replay import SEVERAL


def dspy_lm(model: ChatModel) -> dspy.LM:
    """Use it with `dspy.context(lm=...)`. DSPy raises a ServiceError as the cause of its own LMError."""
    # DSPy's own cache ignores which model is behind a name, and would make every sample the same.
    return dspy.LM("strop", engine=_Engine(model), cache=False, num_retries=0)


class _Engine:
    def __init__(self, model: ChatModel) -> None:
        self.model = model
        self.asked: Counter[str] = Counter()
        self.counting = threading.Lock()

    def __deepcopy__(self, memo: Any) -> "_Engine":
        """DSPy copies programs freely, and all the copies use the one model."""
        return self

    def complete(self, request: lm15.Request) -> lm15.Response:
        messages = [{"role": "system", "content": _text(request.system)}] if request.system else []
        messages += [{"role": m.role, "content": _text(m.parts)} for m in request.messages]
        config = request.config
        # The nth time that something is asked, it is the nth sample.
        with self.counting:
            sample = self.asked[str(messages)]
            self.asked[str(messages)] += config.temperature != 0
        reply = self.model.complete(
            Request(messages, config.max_tokens, config.temperature, sample, about=SEVERAL)
        )
        return lm15.Response(
            id=None,
            model=request.model,
            message=lm15.Message.assistant([lm15.TextPart(reply.text)]),
            finish_reason=reply.finish,
            usage=lm15.Usage(reply.prompt_tokens, reply.completion_tokens, reply.tokens),
        )


def _text(parts: Any) -> str:
    return parts if isinstance(parts, str) else "".join(p.text for p in parts if isinstance(p, lm15.TextPart))
