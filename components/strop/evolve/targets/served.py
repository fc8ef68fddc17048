"""A system prompt that is in no file of the user's. The endpoint serves it."""

from strop.errors import InputError
from strop.evolve.targets.prompt import SystemPrompt
from strop.evolve.targets.target import Parts
from strop.settings.evolve import EvolveSettings


class ServedPrompt(SystemPrompt):
    """Its path is its name."""

    @property
    def name(self) -> str:
        return str(self.path)

    def edit(self, parts: Parts) -> None:
        return None

    def check_settings(self, settings: EvolveSettings) -> None:
        if settings.test_command:
            raise InputError("A test command needs the prompt in a file. Name it: `strop evolve FILE`.")
