"""Ask for a reply in a given structure, and take nothing else for one."""

import json
import re
from dataclasses import replace
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from strop.llm.chat import Reply, Request
from strop_prompts import render

Shape = TypeVar("Shape", bound=BaseModel)
# Models that are not held to a schema often break lines inside a string.
DECODER = json.JSONDecoder(strict=False)


def in_structure(request: Request, shape: type[BaseModel]) -> Request:
    """The request with the fields spelled out, and with the schema for a server that can enforce one."""
    schema = shape.model_json_schema(by_alias=True) | {"additionalProperties": False}
    *earlier, last = request.messages
    asked = render("llm/structure", text=last["content"], fields=schema["properties"])
    return replace(request, messages=[*earlier, {**last, "content": asked}], schema=schema)


def read_structure(reply: Reply, shape: type[Shape]) -> Shape | None:
    """The one JSON object in a finished reply that fits exactly. Words or a fence around it are left out."""
    found, end = [], 0
    for brace in re.finditer(r'\{(?=\s*")', reply.text if reply.finish == "stop" else ""):
        if brace.start() >= end:
            try:
                value, end = DECODER.raw_decode(reply.text, brace.start())
                found.append(shape.model_validate_json(json.dumps(value), strict=True))
            except (ValidationError, ValueError, RecursionError):
                continue
    return found[0] if found and all(other == found[0] for other in found) else None
