"""From labels to a calibrated reward model."""

from lazy_loader import attach

__getattr__, __dir__, __all__ = attach(__name__, ["stages"])
