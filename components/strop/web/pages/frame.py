"""What surrounds every page: which goal it is about, and who is signed in."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from markupsafe import Markup


@dataclass(frozen=True)
class Frame:
    """Empty for someone who is not signed in."""

    person: str = ""
    goal: str = ""
    served: str = ""
    """The server's own goal, which a link need not name."""
    goals: Sequence[str] = ()
    waiting: int = 0
    """Pending proposals."""

    def link(self, path: str, **query: object) -> str:
        query = {"goal": self.goal if self.goal != self.served else None} | query
        given = {name: value for name, value in query.items() if value not in (None, "")}
        return f"{path}?{urlencode(given)}" if given else path

    def hint(self, text: str) -> Markup:
        """With what stands between backticks as code. A command of strop's names the goal."""
        parts = re.split("`([^`]+)`", text)
        return Markup().join(self.command(part) if i % 2 else part for i, part in enumerate(parts))

    def command(self, text: str) -> Markup:
        if text.startswith("strop ") and "--goal" not in text and {self.goal, self.served} - {"", "default"}:
            text += f" --goal{'=' if self.goal.startswith('-') else ' '}{shlex.quote(self.goal)}"
        return Markup("<code>{}</code>").format(text)
