"""A Jinja template that asks the model to rewrite its own answer."""

from collections.abc import Iterator
from dataclasses import replace

from jinja2 import TemplateSyntaxError, meta

from strop.behaviour import Case, Run
from strop.errors import InputError
from strop.evolve.targets.prompt import SystemPrompt
from strop.evolve.targets.target import Parts, Span, one_reply
from strop.llm import ChatModel, Request
from strop.settings import Settings
from strop.settings.evolve import EvolveSettings
from strop_prompts import ENVIRONMENT


class SharpeningTemplate(SystemPrompt):
    kind = "template"
    takes_rules = False

    def locate(self) -> dict[str, Span]:
        try:
            ENVIRONMENT.parse(self.source)
        except TemplateSyntaxError as error:
            where = f"{self.path}, line {error.lineno}"
            raise InputError(f"{where}: it is not valid Jinja: {error.message}") from error
        return super().locate()

    def answer(self, model: ChatModel, settings: Settings, parts: Parts, case: Case) -> Run:
        """It rewrites the model's plain answer, which is recorded once for all candidates."""
        from strop.sharpen import final_answer, rewrite_request

        temperature = settings.evolve.temperature
        plain = model.complete(Request(case.chat(), temperature=temperature, about=case.prompt))
        request = rewrite_request(self.text(parts), case.prompt, plain.text, settings.goal)
        run = one_reply(model, replace(request, temperature=temperature))
        return replace(run, answer=final_answer(run.answer), asked=tuple(case.chat()))

    @property
    def procedure(self) -> str:
        return ""

    def check_settings(self, settings: EvolveSettings) -> None:
        if settings.agent or settings.benchmarks:
            raise InputError(
                "An agent never reads a sharpening template, so behaviour cases cannot measure one."
            )

    def faults(self, name: str, part: str) -> Iterator[str]:
        old, new = (meta.find_undeclared_variables(ENVIRONMENT.parse(t)) for t in (self.parts[name], part))
        if new != old:
            yield f"its variables must stay {', '.join(sorted(old))}"
