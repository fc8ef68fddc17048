"""Learn how to sharpen, and measure it on held-out prompts."""

from lazy_loader import attach

__getattr__, __dir__, __all__ = attach(__name__, ["evaluation", "fewshot", "leaderboard", "tuning"])
