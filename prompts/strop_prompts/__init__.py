"""Every text that strop sends to an LLM, as Jinja files."""

from pathlib import Path
from typing import Any

from jinja2 import FileSystemLoader, StrictUndefined
from jinja2.sandbox import SandboxedEnvironment

FOLDER = Path(__file__).parent

# Sandboxed, because a template may be a user's own or written by a model.
ENVIRONMENT = SandboxedEnvironment(
    loader=FileSystemLoader(FOLDER), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


def render(name: str, /, **variables: Any) -> str:
    """Fill in `name`.jinja. A missing variable is an error, and values are never read as template syntax."""
    return ENVIRONMENT.get_template(f"{name}.jinja").render(variables).strip()
