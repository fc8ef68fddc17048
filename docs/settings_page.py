"""Write settings.md from the settings themselves."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_json

from strop.settings import Settings

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """# Settings

A setting comes from the first of these that has it: a `STROP_*` variable, `./strop.toml`, then
`STROP_HOME/strop.toml`. An unknown key is an error. Scheduled runs read the home's file, so put lasting settings there.

```toml
[chat]
url = "http://127.0.0.1:11434/v1"
model = "qwen3"

[features]
preset = "fast"
```

As a variable, `features.preset` is `STROP_FEATURES__PRESET`; a list is written as JSON. `MLFLOW_TRACKING_URI` and
`PREFECT_API_URL` switch to your own servers.
"""


def page() -> str:
    return "\n".join([INTRODUCTION, *_tables(Settings, "")]).rstrip() + "\n"


def _tables(section: type[BaseModel], name: str) -> Iterator[str]:
    yield from (f"## {name or 'Top level'}", "", "| key | default | meaning |", "| --- | --- | --- |")
    inner = {}
    for key, field in section.model_fields.items():
        default = field.get_default(call_default_factory=True)
        if isinstance(default, BaseModel):
            inner[f"{name}.{key}".lstrip(".")] = type(default)
            continue
        shown = (
            "your data folder"
            if key == "home"
            else ""
            if default is None
            else f"`{to_json(default).decode()}`"
        )
        meaning = " ".join((field.description or "").split())
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        if not all(f"`{choice}`" in meaning for choice in choices):
            meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
        yield f"| `{key}` | {shown} | {meaning.replace('|', '/')} |"
    yield ""
    for title, nested in inner.items():
        yield from _tables(nested, title)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
