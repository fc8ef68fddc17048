"""The agent that the settings name."""

from collections.abc import Mapping
from pathlib import Path

from strop.behaviour.builtin import BuiltinAgent
from strop.behaviour.programs import CommandAgent, HermesAgent, Program, locate
from strop.behaviour.runs import Runner
from strop.llm import chat_model
from strop.settings.agent import AgentSettings
from strop.store import Store


def agent_runner(store: Store, replay: bool = False, replaced: Mapping[Path, bytes] = {}) -> Runner:
    """With `replay`, a run that was made before costs no model calls, so interrupted work resumes."""
    settings = store.settings.agent
    model = chat_model(store.settings.chat, replay=store if replay else None)
    if settings.runner == "builtin":
        return BuiltinAgent(model, settings)
    program = Program(*locate(settings), model, store.settings.chat.model, settings, replaced)
    return HermesAgent(program) if settings.runner == "hermes" else CommandAgent(program)


def is_own_file(settings: AgentSettings, path: Path) -> bool:
    """Whether a file is part of the agent's program, as it is seen in the sandbox."""
    return settings.runner != "builtin" and any(map(path.is_relative_to, locate(settings)[1]))
