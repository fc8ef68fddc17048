"""Readers of the files that other tools write."""

from lazy_loader import attach

__getattr__, __dir__, __all__ = attach(__name__, ["cells", "transcripts"])
