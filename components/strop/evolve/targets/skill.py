"""The body of a SKILL.md. Its front matter stays as it is."""

import re

from strop.conversations import Transcript, spelled
from strop.evolve.targets.prompt import SystemPrompt
from strop.evolve.targets.target import WHOLE, Parts
from strop.settings.evolve import EvolveSettings


class Skill(SystemPrompt):
    kind = "skill"
    size_unit = "bytes"

    @property
    def label(self) -> str:
        return self.path.parent.name

    def text(self, parts: Parts) -> str:
        return parts[WHOLE]

    def size(self, part: str) -> int:
        return len(self.encoded(part).encode())

    def room(self, name: str, limits: EvolveSettings) -> int:
        return limits.skill_bytes - len(self.written({WHOLE: ""}).encode())

    def was_used(self, transcript: Transcript) -> bool:
        label = re.escape(self.label)
        named = re.compile(
            rf'\Askill\w*\(.*["/:]{label}"|/{label}/SKILL\.md|\A/{label}\b(?!-)|"{label}" skill', re.I
        )
        mentions = [*map(spelled, transcript.calls), *(t.text for t in transcript.turns if t.role == "user")]
        return super().was_used(transcript) or any(map(named.search, mentions))
