"""Rewriting strategies: where they are, how one is asked for, and how the answer is read from the reply."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from jinja2 import Template, TemplateError
from pydantic import BaseModel, Field

from strop.errors import InputError
from strop.llm import Reply, Request, read_structure
from strop.settings.sharpen import SharpenSettings
from strop_prompts import ENVIRONMENT, FOLDER

TAGGED = re.compile(r"<answer>((?:(?!<answer>).)*?)(?:</answer>|\Z)", re.DOTALL | re.IGNORECASE)
# Models often ignore the tags and use headings.
HEADING = re.compile(
    r"^[#* \d.]*(?:here(?: i|')s (?:the|a|an|my) )?(?:final|revised|improved|refined|new|rewritten|complete new)"
    r" (?:answer|version|response)[* ]*(?::[* ]*|$)",
    re.IGNORECASE | re.MULTILINE,
)
REVIEW = re.compile(
    r"^[#* \d.]*(?:(?:critique|review|weaknesses|assumptions|gaps|current answer)[* ]*(?::|$)"
    r"|(?:self[- ]|final )?(?:score|rating)[*: ]+\d+(?:\.\d)?(?: ?/ ?10|[* .]*$))",
    re.IGNORECASE | re.MULTILINE,
)
# A reply that talks about its answer, or is a structure gone wrong, is not the answer itself.
ABOUT = re.compile(
    r"\A\W*(here(’s|'s| is) (my|the|a|an|your) [\w ]{0,20}(rewrit|revis|version)|review\"\s*:)", re.IGNORECASE
)


class Rewrite(BaseModel):
    review: str = Field(description="your working, in brief")
    answer: str = Field(description="the complete new answer, and nothing else")


@dataclass(frozen=True)
class Exemplar:
    """A well-liked past answer."""

    task: str
    answer: str
    review: str


def template_files(settings: SharpenSettings) -> dict[str, Path]:
    folders = [FOLDER / "templates"]
    if settings.template_folder:
        folders.append(settings.template_folder.expanduser())
        if not folders[-1].is_dir():
            raise InputError(f"sharpen.template_folder is {folders[-1]}, which is not a folder.")
    return {path.stem.lower(): path for folder in folders for path in sorted(folder.glob("[!_.]*.jinja"))}


def template_source(settings: SharpenSettings, name: str) -> str:
    """A template's text, once it is known to render and to show the answer being refined."""
    files = template_files(settings)
    if not (path := files.get(name.lower())):
        raise InputError(f"There is no template {name}. There are: {', '.join(files)}.")
    try:
        source = path.read_text(encoding="utf-8-sig")
        trial = rewrite_request(source, "task", "\0", "goal", ["preference"], [Exemplar("a", "b", "c")])
    except (InputError, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from error
    if "\0" not in trial.messages[0]["content"]:
        raise InputError(f"{path} never shows the answer being refined. Add {{{{ answer }}}}.")
    return source


def rewrite_request(
    source: str,
    task: str,
    answer: str,
    goal: str,
    preferences: Sequence[str] = (),
    examples: Sequence[Exemplar] = (),
    structured: bool = False,
) -> Request:
    """Unless it is to be `structured` as a Rewrite, it asks for the answer between tags."""
    goal = "" if goal == "default" else goal
    try:
        text = _compiled(source).render(
            goal=goal,
            task=task,
            answer=answer,
            preferences=preferences,
            examples=examples,
            structured=structured,
        )
    except TemplateError as error:
        line = f" at line {error.lineno}" if hasattr(error, "lineno") else ""
        raise InputError(
            f"The template fails{line}: {error.message}. It may use goal, task, answer, preferences and examples."
        ) from error
    return Request([{"role": "user", "content": text.strip()}], about=task)


def rewritten(reply: Reply) -> tuple[str, str]:
    """The new answer in a template's reply, and the review around it."""
    if found := read_structure(reply, Rewrite):
        return (TAGGED.findall(found.answer) or [found.answer])[-1].strip(), found.review
    answer = final_answer(reply.text)
    return answer, reply.text.replace(answer, "…").strip() if answer and answer != reply.text else ""


def final_answer(reply: str) -> str:
    """The answer without the review around it. Empty if the reply is all review."""
    if tagged := TAGGED.findall(reply):
        return tagged[-1].strip()
    *before, answer = HEADING.split(reply)
    answer, *reviews = REVIEW.split(answer)
    # With no heading to say so, what stands before a critique is not known to be the answer.
    return "" if not before and (any(map(str.strip, reviews)) or ABOUT.match(answer)) else answer.strip()


@lru_cache(maxsize=64)
def _compiled(source: str) -> Template:
    return ENVIRONMENT.from_string(source)
