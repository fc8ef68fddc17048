"""Failures that a user can act on. Each message gives the cause and the remedy."""


class StropError(Exception):
    exit_code = 1


class InputError(StropError):
    """A file, setting or argument is wrong. Trying again cannot help."""

    exit_code = 2


class ServiceError(StropError):
    """Postgres, MLflow or a model server is broken or out of reach."""
