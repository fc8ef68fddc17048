"""Patches to an agent's guidance."""

from lazy_loader import attach

__getattr__, __dir__, __all__ = attach(__name__, ["patch"])
