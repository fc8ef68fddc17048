"""The calls that make candidates: further samples of a task, and rewrites of an answer to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from strop.llm import Reply, Request, changed, content_text, in_structure, resent
from strop.sharpen.callers import CallerTask
from strop.sharpen.candidates import SAMPLE, Candidate, candidate_of, generate
from strop.sharpen.models import Models
from strop.sharpen.policy import Policy, Step
from strop.sharpen.tasks import Task
from strop.sharpen.templates import Exemplar, Rewrite, rewrite_request

Sampler = Callable[[int, Mapping[str, Any], Callable[[], bool]], Reply]
"""Sends a live request again. It gets the sample's number, the changed options, and a test of being unwanted."""
NOT_FOR_A_REWRITE = ("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call")


@dataclass(frozen=True)
class Drawing:
    task: Task
    policy: Policy
    models: Models
    max_tokens: int
    first_sample: int
    unwanted: Callable[[], bool] | None
    logprobs: bool = False
    sampler: Sampler | None = None

    def sample(self, number: int) -> Candidate:
        task, changes = self.task, {}
        if not isinstance(task, CallerTask):
            return self._made(Request(task.chat(), self.max_tokens, sample=self.first_sample + number))
        if number and task.greedy and self.policy.temperature is not None:
            changes = {"temperature": self.policy.temperature}
        if self.sampler and self.unwanted:
            return candidate_of(self.sampler(number, changes, self.unwanted), task, task.model)
        sample = self.first_sample + number
        return self._made(resent(task.messages, task.options, task.protocol, changes=changes, sample=sample))

    def rewrite(self, step: Step, answer: str, examples: Sequence[Exemplar]) -> Candidate:
        """For a caller it takes the place of their last message, under their own options."""
        task, settings = self.task, self.models.settings
        # The model in this process cannot be held to a schema, and small ones keep to tags more often.
        structured, asked, earlier = settings.chat.kind != "local", task.text, []
        if isinstance(task, CallerTask):
            users = [message for message in task.messages if message["role"] == "user"]
            asked = content_text(users[-1].get("content")) if users else asked
            earlier = list(task.messages[: -1 if task.messages[-1]["role"] == "user" else None])
        request = rewrite_request(
            step.source, asked, answer, settings.goal, settings.sharpen.preferences, examples, structured
        )
        request = replace(request, max_tokens=self.max_tokens + settings.sharpen.review_tokens)
        if isinstance(task, CallerTask):
            options = {name: value for name, value in task.options.items() if name not in NOT_FOR_A_REWRITE}
            room = (
                resent([], options, task.protocol).max_tokens or self.max_tokens
            ) + settings.sharpen.review_tokens
            options = changed(options, task.protocol, {"max_tokens": room})
            request = resent([*earlier, *request.messages], options, task.protocol)
        request = replace(request, sample=self.first_sample)
        return self._made(in_structure(request, Rewrite) if structured else request, step)

    def _made(self, request: Request, step: Step | None = None) -> Candidate:
        source, model = (step.template, step.model) if step else (SAMPLE, None)
        name = model or self.models.settings.chat.model
        logprobs = self.logprobs and not step
        request = replace(request, about=self.task.text, cancelled=self.unwanted, logprobs=logprobs)
        return generate(self.models.model(model), name, request, self.task, source)
