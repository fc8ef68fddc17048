"""What an agent did on one case, as structured records."""

from dataclasses import dataclass, field
from typing import Protocol

from strop.behaviour.cases import Case
from strop.conversations import spelled
from strop.errors import ServiceError
from strop.llm import Call, Message


@dataclass(frozen=True)
class Run:
    answer: str
    calls: tuple[Call, ...] = ()
    tokens: int = 0
    seconds: float = 0.0
    cut_off: bool = False
    """It ran out of turns or tokens before it had answered."""
    files: dict[str, str] = field(default_factory=dict)
    """The files that it wrote, by their path from the home folder."""
    asked: tuple[Message, ...] = ()
    """The request that it answered, with the system text under test."""
    test: Call | None = None
    """The case's test command, as it ran afterwards."""

    @property
    def text(self) -> str:
        """Its answer or, when that is empty, its calls spelled out."""
        return self.answer or "\n".join(map(spelled, self.calls))

    @property
    def failure(self) -> str | None:
        return "it ran out of turns or tokens" if self.cut_off else None


class Runner(Protocol):
    @property
    def identity(self) -> str:
        """Names the agent and its model."""

    def run(self, case: Case, guidance: str, sample: int = 0) -> Run:
        """Run one case in isolation, with guidance added to the system text. Safe to call from many threads.

        A timeout or a broken server raises ServiceError: it says nothing about the model.
        """


def overdue(seconds: float) -> ServiceError:
    return ServiceError(f"The run took over {seconds:g} s. Raise agent.run_seconds, or lower agent.parallel.")
