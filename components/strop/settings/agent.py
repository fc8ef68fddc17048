from pathlib import Path
from typing import Literal

from pydantic import Field

from strop.settings.section import Section

Family = Literal["openai", "anthropic", "google", "minimax", "other"]


class AgentSettings(Section):
    runner: Literal["builtin", "hermes", "command"] = "builtin"
    """Whose behaviour is measured: strop's own agent, Hermes, or any agent behind `command`."""
    command: tuple[str, ...] = ()
    """The program and arguments of the `command` runner, or Hermes's path if it is not on PATH."""
    visible: tuple[Path, ...] = ()
    """More of your files that the sandbox may read, such as your agent's source."""
    benchmarks: Path | None = None
    """A YAML file or folder of cases. Without it, strop's own suite is used."""
    validators: bool = True
    """When false, `scorer.by` grades every case and example, even one with a validator. `--by` sets this."""
    target: Path | None = None
    """The file that holds your agent's guidance, which `strop improve` patches."""
    constant: str | None = None
    """The string constant that holds the guidance, when the target is a Python file."""
    family: Family | None = None
    """The model family that guidance is kept for. Without it, the model's name decides."""
    writer_model: str | None = None
    """Writes guidance from failures. Without it, `chat.model` does."""
    parallel: int = Field(4, ge=1, le=64)
    """Cases run at once."""
    repeats: int = Field(3, ge=1, le=20)
    """The most runs of each held-out case, for each side of a comparison."""
    strict: bool = False
    """Refuse a patch if any category's pass rate drops at all, even by chance."""
    max_turns: int = Field(8, ge=1)
    """Model replies in one run. A run that needs more fails."""
    run_seconds: float = Field(300, gt=0)
    """The time for one run. Past it, the run is an error, not a failure."""
    tool_seconds: float = Field(20, gt=0)
    """The time for one command of the built-in agent."""
    test_seconds: float = Field(120, gt=0)
    """The time for your tests in the sandbox. Past it, they have failed."""
    output_bytes: int = Field(8000, ge=100)
    """The output kept from one command of the built-in agent."""
