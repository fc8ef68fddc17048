from pathlib import Path
from typing import Literal

from pydantic import Field

from strop.settings.section import Section

Mode = Literal["policy", "best_of_n", "templates", "judge", "compare_mrq"]
SelectorName = Literal["reward", "checks", "own", "judge", "agreement", "logprob"]


class SharpenSettings(Section):
    mode: Mode = "policy"
    """`policy` follows the champion policy or, without one, samples and then rewrites once."""
    selector: SelectorName | None = None
    """What picks the winner. Unless set: the prompt's checks, else your `own` scorer, the reward model or agreement."""
    samples: int = Field(4, ge=1, le=64)
    """Answers to choose from, the original included; also the answers to each prompt in `strop bootstrap`."""
    templates: tuple[str, ...] = ("critic",)
    """The templates that rewrite. `grows@qwen3:32b` gives one a model of its own."""
    template_folder: Path | None = None
    """A folder of your own `NAME.jinja` templates. One with a built-in's name replaces it."""
    rounds: int = Field(3, ge=1)
    """The most rounds of rewriting in the `templates` and `judge` modes."""
    token_budget: int | None = Field(None, ge=1)
    """No new call starts once a prompt has used this many tokens."""
    review_tokens: int = Field(1024, ge=0)
    """Room for a template's review, on top of `chat.max_tokens`."""
    preferences: tuple[str, ...] = ()
    """What you like in an answer, in words. Every template is told."""
    rubric: str | None = None
    """What the judge looks for, in place of the built-in rubric."""
    similar: int = Field(0, ge=0, le=10)
    """How many of the best answers to similar training prompts a template is shown. Never when serving."""
    replay: bool = True
    """Record the LLM's replies and reuse them. `false` draws fresh answers every time."""
    trace: bool = True
    """Log each command's LLM calls as an MLflow trace."""
    log_results: bool = True
    """Store each sharpening with all its candidates and scores."""
    save_improved: bool = True
    """Store an improved answer and its original as outputs, unlabelled, for people to compare."""
    save_context: bool = False
    """Also store every prompt that was sent."""
    skip_if_completed: bool = True
    """Return the stored result for a prompt already sharpened in the same way."""
    logged_pairs: int = Field(200, ge=1)
    """`strop learn` stops asking logged requests again once it has made this many pairs."""
    logged_requests: int = Field(1000, ge=1)
    """The most logged requests that one `strop learn` asks again."""
    most_samples: int = Field(8, ge=2, le=64)
    """The largest N that `strop tune` tries."""
    token_share: float = Field(0.35, gt=0, le=1)
    """A tuned policy's sampling may cost this share of always drawing `most_samples`."""
    side_by_side: int = Field(4, ge=1, le=64)
    """The most samples that a tuned policy draws at once. Set it to the number of your server's slots."""
    waves: int = Field(1, ge=1)
    """Under a tuned policy, 19 requests in 20 wait for at most this many waves of samples after their first answer."""
    tune_on: Literal["traffic", "prompts"] = "traffic"
    """Whether `strop tune` takes logged requests before stored prompts. Giving it a file means `prompts`."""
    tune_templates: tuple[str, ...] | None = None
    """The templates that `strop tune` tries; all unless set."""
    tune_models: tuple[str, ...] = ()
    """Other models that `strop tune` tries for each template, beside `chat.model`."""
    held_out: int = Field(200, ge=10)
    """The most validation prompts, and the most test prompts, in one live measurement."""
    margin: float = Field(0.03, ge=0, le=0.2)
    """How much quality a policy may at most lose if it saves a quarter of the champion's tokens."""
