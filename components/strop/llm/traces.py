"""MLflow traces of LLM calls. They hold figures and no text, so deleting a prompt leaves nothing in them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from strop.llm.chat import Reply, Request

_parent: ContextVar[Any] = ContextVar("span", default=None)


@contextmanager
def trace(name: str, experiment_id: str | None = None) -> Iterator[None]:
    """Gather the calls made here, or through `concurrently`, into a trace of the active run or an experiment."""
    import mlflow
    from mlflow.entities import MlflowExperimentLocation

    destination = MlflowExperimentLocation(experiment_id) if experiment_id else None
    with mlflow.start_span(name, "CHAIN", trace_destination=destination) as span:
        token = _parent.set(span)
        try:
            yield
        finally:
            _parent.reset(token)
    mlflow.flush_trace_async_logging()


def add_span(model: str, request: Request, reply: Reply) -> None:
    if (parent := _parent.get()) is None or reply.replayed:
        return
    import mlflow

    usage = {
        "input_tokens": reply.prompt_tokens,
        "output_tokens": reply.completion_tokens,
        "total_tokens": reply.tokens,
    }
    mlflow.start_span_no_context(
        model,
        "CHAT_MODEL",
        parent_span=parent,
        inputs={"sample": request.sample, "temperature": request.temperature},
        attributes={"mlflow.chat.tokenUsage": usage},
        start_time_ns=time.time_ns() - int(reply.seconds * 1e9),
    ).end(outputs={"finish": reply.finish, "tool_calls": len(reply.tool_calls)})
