"""Whatever gives an answer a number: the protocol, checks, a judge and the user's own scorer."""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
