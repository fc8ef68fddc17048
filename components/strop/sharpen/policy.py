"""How to sharpen: what selects, how many samples, when to stop, and which templates on which models."""

import math
from dataclasses import dataclass, replace

import numpy as np
from pydantic import TypeAdapter

from strop.errors import InputError
from strop.release import assets
from strop.settings.sharpen import SelectorName, SharpenSettings
from strop.sharpen.templates import template_source
from strop.store import Store

FILE = "policy.json"


@dataclass(frozen=True)
class Step:
    template: str
    source: str
    """The template's text, so that a version never changes with the files around it."""
    model: str | None = None

    @classmethod
    def named(cls, settings: SharpenSettings, spelled: str) -> "Step":
        """From `critic` or `critic@model`."""
        name, _, model = spelled.strip().partition("@")
        return cls(name.lower(), template_source(settings, name), model or None)


@dataclass(frozen=True)
class Stopping:
    """Stop once the log-odds that more samples would help, a linear function of `signs`, are low enough."""

    weights: tuple[float, ...]
    threshold: float
    reward_version: int | None = None
    """The reward model whose scores it was fitted to; None for those of agreement or the user's scorer."""

    def reached(self, scores: np.ndarray, drawn: int) -> bool:
        return float(np.dot(self.weights, signs(scores, drawn))) < self.threshold


def signs(scores: np.ndarray, drawn: int) -> list[float]:
    """What the scores so far say about whether to go on."""
    return [scores.max(), scores.mean(), scores.min(), math.log(drawn), drawn == 1]


@dataclass(frozen=True)
class Policy:
    selector: SelectorName | None = None
    """None takes the first that is there of checks, the user's scorer, the reward model and agreement."""
    samples: int = 1
    """The most answers to choose from before any rewriting, the original included."""
    stopping: Stopping | None = None
    """Says after each wave whether to draw another."""
    steps: tuple[Step, ...] = ()
    rounds: int = 1
    token_budget: int | None = None
    seconds: float | None = None
    """When serving, the best answer so far is returned after this long."""
    scorer: str | None = None
    """The user's function that it was tuned to select by."""
    wave: int | None = None
    """How many samples are drawn side by side after the first. Unless set: one if they may stop early, or all."""
    model: str | None = None
    """The model that it was tuned on. The endpoint leaves requests for any other alone."""
    temperature: float | None = None
    """For the further samples of a caller who asked for 0."""

    def files(self) -> assets.Files:
        unset = {name for name in ("scorer", "wave", "model", "temperature") if getattr(self, name) is None}
        return {FILE: POLICY.dump_json(self, indent=2, exclude=unset)}

    def describe(self) -> str:
        early = self.stopping or (self.selector == "own" and self.samples > 1)
        sampling = f"{'up to ' if early else ''}{self.samples} sample{'s' * (self.samples > 1)}"
        if self.wave and 1 < self.wave < self.samples:
            sampling += f" (one, then {self.wave} side by side)"
        if self.temperature is not None:
            sampling += f", at temperature {self.temperature:g} where the caller asks for 0"
        names = [step.template + (f"@{step.model}" if step.model else "") for step in self.steps]
        return sampling + (f", then {', '.join(names)}" if names else "")


POLICY = TypeAdapter(Policy)
ONE_ANSWER = Policy()


def stored_policy(store: Store, number: int) -> Policy:
    return POLICY.validate_json(
        assets.read_files(store, assets.version(store, assets.POLICY.name, number))[FILE]
    )


def champion_policy(store: Store) -> Policy | None:
    number = assets.champions(store).get(assets.POLICY.name)
    return None if number is None else stored_policy(store, number)


def mode_policy(settings: SharpenSettings, champion: Policy | None = None) -> Policy:
    """What the chosen mode comes to."""
    plain = Policy(settings.selector, token_budget=settings.token_budget)
    if settings.mode == "policy" and champion:
        # The policy was tuned without checks, but a prompt that comes with some is still selected by them.
        budget = settings.token_budget or champion.token_budget
        scorer = None if settings.selector else champion.scorer
        # A rule that was fitted to the user's scorer means nothing for agreement's scores, or the reverse.
        own = champion.selector == "own"
        selector = settings.selector or ("own" if own else None)
        stopping = champion.stopping if own == (selector == "own") else None
        return replace(champion, selector=selector, scorer=scorer, stopping=stopping, token_budget=budget)
    if settings.mode == "compare_mrq":
        return plain
    if settings.mode == "best_of_n":
        return replace(plain, samples=settings.samples)
    if settings.selector == "logprob":
        raise InputError("Log-probabilities compare only samples of one prompt. Use the mode best_of_n.")
    steps = tuple(Step.named(settings, name) for name in settings.templates)
    if settings.mode == "policy":
        return replace(plain, samples=settings.samples, steps=steps)
    selector = "judge" if settings.mode == "judge" else settings.selector
    return replace(plain, selector=selector, steps=steps, rounds=settings.rounds)
