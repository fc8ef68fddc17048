"""Pages from Jinja templates. Users' text is only ever a value in them, and is escaped."""

from http import HTTPStatus
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse

TEMPLATES = Environment(
    loader=PackageLoader("strop.web.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["count_of"] = lambda n, noun: f"{n:,} {noun}{'' if n == 1 else 's'}"


def html(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(TEMPLATES.get_template(f"{template}.html").render(values), status)


def error_page(status: int, message: str) -> HTMLResponse:
    title = HTTPStatus(status).phrase
    return html("error", status, title=title, message=message, query="", waiting=0, goals=[])
