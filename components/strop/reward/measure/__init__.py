"""How good a reward model is."""

from lazy_loader import attach

__getattr__, __dir__, __all__ = attach(__name__, ["drift"])
