"""Pages from Jinja templates. Users' text is only ever a value in them, and is escaped or sanitised."""

from http import HTTPStatus
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse

from strop.release import wording
from strop.web.pages import markup, plain, turns
from strop.web.pages.frame import Frame

TEMPLATES = Environment(
    loader=PackageLoader("strop.web.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters |= {
    "count_of": lambda n, noun: f"{n:,} {noun}{'' if n == 1 else 's'}",
    "day": plain.day,
    "folded": turns.folded,
    "held_against": markup.held_against,
    "highlighted": markup.highlighted,
    "likely": plain.likely,
    "markdown": markup.markdown,
    "nearest_passage": turns.nearest_passage,
    "opening_text": turns.opening_text,
    "said": turns.said,
    "sentence": wording.sentence,
    "spelled_out": plain.spelled_out,
    "transcript": turns.transcript,
}
TEMPLATES.globals["side_by_side"] = markup.side_by_side


def html(template: str, frame: Frame, status: int = 200, /, **values: Any) -> HTMLResponse:
    text = TEMPLATES.get_template(f"{template}.html").render(values, frame=frame, link=frame.link)
    return HTMLResponse(text.encode(errors="replace"), status)


def error_page(status: int, message: str, frame: Frame | None = None) -> HTMLResponse:
    title = {400: "That was not done", 401: "Sign in first", 404: "Not found"}.get(status)
    return html("error", frame or Frame(), status, title=title or HTTPStatus(status).phrase, message=message)
