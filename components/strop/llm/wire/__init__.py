"""Each chat protocol, written once for the client, the endpoint and the relay."""

from lazy_loader import attach

__getattr__, __dir__, __all__ = attach(__name__, ["translation"])
