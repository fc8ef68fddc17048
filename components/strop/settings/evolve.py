from pathlib import Path
from typing import Literal

from pydantic import Field

from strop.settings.section import Section

Optimiser = Literal["gepa", "mipro"]


class RubricWeights(Section):
    procedure: float = Field(0.3, ge=0)
    """The weight of following the text's procedure. Each criterion above 0 costs one judge call."""
    correct: float = Field(0.4, gt=0)
    """The weight of a correct answer."""
    concise: float = Field(0.1, ge=0)
    """The weight of a concise answer."""
    known_failures: float = Field(0.2, ge=0)
    """The weight of avoiding a failure that was mined for the same task."""


class EvolveSettings(Section):
    optimiser: Optimiser = "gepa"
    """`gepa` reflects on failures. `mipro` is DSPy's MIPROv2, for a file with one text."""
    calls: int = Field(300, ge=1)
    """The most rollouts in the search. The final comparison adds two for each test example."""
    tokens: int | None = Field(None, ge=1)
    """Stop searching after this many tokens, of all models together."""
    seconds: float | None = Field(None, gt=0)
    """Stop searching after this long."""
    patience: int = Field(20, ge=1)
    """Stop after this many proposals in a row have led nowhere."""
    minibatch: int = Field(3, ge=1)
    """Training examples that each reflection sees."""
    seed: int = 0
    """The same seed asks the same questions, which is how a run resumes."""
    temperature: float = Field(0, ge=0, le=2)
    """The task model's temperature."""
    reflection_model: str | None = None
    """Rewrites the text, and writes synthetic tasks. Without it, `chat.model` does."""
    reflection_tokens: int | None = Field(None, ge=16)
    """The longest reflection. Without it, `chat.max_tokens` more than the text takes."""
    fitness: Literal["judge", "reward"] = "judge"
    """What steers the search on an example that has no validator. `scorer.by` takes the judge's place."""
    weights: RubricWeights = RubricWeights()
    verifier_model: str | None = None
    """A second judge, for the test split. Without it, a gain that only the first judge saw is unverified."""
    examples: int = Field(120, ge=0)
    """Without golden examples, mined ones are topped up to this number with synthetic ones."""
    test_limit: int = Field(300, ge=10)
    """The most test examples in the final comparison."""
    agent: bool = False
    """Run examples through the agent of `agent.runner`, in its sandbox, and not as single replies."""
    skill_bytes: int = Field(15_000, ge=1)
    """The largest skill file."""
    tool_characters: int = Field(500, ge=1)
    """The longest tool description."""
    parameter_characters: int = Field(200, ge=1)
    """The longest parameter description."""
    growth: float = Field(1.2, gt=0)
    """The largest system prompt or template, as a multiple of its present size."""
    short_characters: int = Field(2000, ge=0)
    """A system prompt or template may always grow to this size, whatever `growth` says."""
    similarity: float = Field(0.5, ge=0, le=1)
    """The least cosine between a text and its rewrite, by the configured embedder. 0 turns the check off."""
    test_command: str | None = None
    """A shell command that must pass in a copy of the project that holds the finalist."""
    benchmarks: tuple[Path, ...] = ()
    """Files or folders of behaviour cases on which the finalist must not fall back."""
    tolerance: float = Field(0.02, ge=0, le=1)
    """The drop in a benchmark's pass rate that is let through."""
    served: bool = True
    """Whether the weekly flow evolves the system prompt of your traffic, when there are new complaints."""
    texts: tuple[Path, ...] = ()
    """Files, and folders of skills, that the weekly flow may evolve."""
