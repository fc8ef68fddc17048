import re
import shlex
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from strop.settings.reward import PretrainedSettings, scoring_route
from strop.settings.section import Section

COMMAND, PRETRAINED = "command:", "pretrained:"


def pretrained(by: str) -> PretrainedSettings:
    """From `pretrained:MODEL`, or `pretrained:MODEL@URL`."""
    model, _, url = by.removeprefix(PRETRAINED).partition("@")
    if not model:
        raise ValueError(f"{by} names no model. Write pretrained:MODEL")
    return PretrainedSettings(model=model, url=scoring_route(url) if url else None)


def _anywhere(by: str) -> str:
    """With full paths, so that it means the same to a server that runs in another folder."""
    if by.startswith(("http://", "https://")):
        return by
    if by.startswith(PRETRAINED):
        model = str(pretrained(by).model)
        folder = Path(model).expanduser()
        return (
            by.replace(PRETRAINED + model, f"{PRETRAINED}{folder.absolute()}", 1) if folder.is_dir() else by
        )
    if by.startswith(COMMAND) and (words := shlex.split(by.removeprefix(COMMAND))):
        paths = {word: Path(word).expanduser() for word in words if len(word) < 256}
        return COMMAND + shlex.join(
            str(paths[word].absolute()) if word in paths and paths[word].is_file() else word for word in words
        )
    if not (found := re.fullmatch(r"(.+\.py|[\w.]+):(\w+)", by)):
        raise ValueError(
            f"{by} names no scorer. Write FILE.py:FUNCTION, MODULE:FUNCTION, command:PROGRAM, "
            "pretrained:MODEL or an HTTP address"
        )
    return f"{Path(found[1]).expanduser().absolute()}:{found[2]}" if found[1].endswith(".py") else by


OwnScorer = Annotated[str, AfterValidator(_anywhere)]


class ScorerSettings(Section):
    by: OwnScorer | None = None
    """Your scorer: `FILE.py:FUNCTION`, `MODULE:FUNCTION`, `command:PROGRAM`, `pretrained:MODEL` or a URL."""
    timeout: float = Field(30, gt=0)
    """Seconds for one answer. Past that, the answer is set aside."""
    parallel: int = Field(2, ge=1, le=64)
    """How many answers it scores at once."""
    revision: str = ""
    """Change this when the scorer changes in a way that strop cannot see, as behind an HTTP address."""

    @property
    def shareable(self) -> str | None:
        """`by`, unless it is an address or a command, which may hold a secret and so stays in the settings."""
        return None if not self.by or re.search(f"^{COMMAND}|https?://", self.by) else self.by
