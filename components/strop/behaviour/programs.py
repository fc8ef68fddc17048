"""Agents that are programs of their own: Hermes, and any command that speaks JSON.

The whole program runs in the sandbox, so its tools are confined whatever they are.
"""

import json
import os
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from strop.behaviour import relay
from strop.behaviour.builtin import BuiltinAgent
from strop.behaviour.cases import Case
from strop.behaviour.runs import Run, overdue
from strop.behaviour.sandbox import HOME, Finished, Sandbox, sandbox
from strop.behaviour.testing import with_tests
from strop.behaviour.visibility import installation, named_paths
from strop.conversations import conversations
from strop.errors import InputError, ServiceError
from strop.llm import Call, ChatModel, Request, calls_in
from strop.settings.agent import AgentSettings

REPLY_BYTES = 5_000_000
TOOLSETS = "terminal,file,code_execution,memory"


@dataclass(frozen=True)
class Program:
    command: tuple[str, ...]
    visible: tuple[Path, ...]
    model: ChatModel
    model_name: str
    settings: AgentSettings
    replaced: Mapping[Path, bytes] = field(default_factory=dict)
    """Other content for some of its own files, so that a patch is tried before the real file is touched."""

    def execute(
        self,
        box: Sandbox,
        request: Request,
        arguments: Sequence[str],
        stdin: str,
        environment: dict[str, str],
    ) -> tuple[Finished, Run]:
        """What it printed, and a run that so far holds only its cost and the files that it wrote."""
        visible = {path: path for path in (Path(sys.base_prefix), *self.visible)}
        for number, (path, content) in enumerate(self.replaced.items()):
            visible[path] = box.folder / f"replacement-{number}"
            visible[path].write_bytes(content)
        started = time.monotonic()
        with relay.relay(self.model, request) as opened:
            launcher = [str(Path(sys.executable).resolve()), "-I", "-S", "-c", relay.LAUNCHER]
            finished = box.execute(
                [*launcher, str(opened.descriptor), *self.command, *arguments],
                self.settings.run_seconds,
                REPLY_BYTES,
                stdin,
                environment | {"OPENAI_BASE_URL": relay.URL, "OPENAI_API_KEY": "unused"},
                visible,
                [opened.descriptor],
            )
        if opened.errors:
            raise opened.errors[0]
        if finished.exit_code is None:
            raise overdue(self.settings.run_seconds)
        tokens = sum(reply.tokens for reply in opened.replies)
        return finished, Run("", (), tokens, time.monotonic() - started, files=box.written())

    def crashed(self, finished: Finished) -> ServiceError:
        said = " ".join((finished.output + finished.errors).split())[-300:]
        return ServiceError(
            f"{Path(self.command[0]).name} exited with {finished.exit_code} and no result: {said} "
            "If it needs files outside its own environment, list them in agent.visible."
        )


class Printed(BaseModel):
    answer: str
    tool_calls: list[Call]


@dataclass(frozen=True)
class CommandAgent:
    program: Program

    @property
    def identity(self) -> str:
        return f"{Path(self.program.command[-1]).name} {self.program.model.identity}"

    def run(self, case: Case, guidance: str, sample: int = 0) -> Run:
        task = {"prompt": case.prompt, "guidance": guidance, "tools": case.tools}
        task |= {"messages": case.chat(), "recorded": [each.model_dump() for each in case.recorded]}
        task |= {"model": self.program.model_name, "base_url": relay.URL}
        with sandbox(case.files) as box:
            finished, run = self.program.execute(
                box, Request((), sample=sample, about=case.prompt), (), json.dumps(task), {}
            )
            run = with_tests(run, box, case, self.program.settings)
        if finished.exit_code:
            raise self.program.crashed(finished)
        try:
            printed = Printed.model_validate_json(finished.output)
        except ValidationError as error:
            first = error.errors()[0]
            raise ServiceError(
                "agent.command should print one JSON object with `answer` and `tool_calls`. "
                f"{'.'.join(map(str, first['loc'])) or 'Its output'}: {first['msg']}."
            ) from error
        calls = tuple(replace(c, failed=c.failed or bool(c.exit_code)) for c in printed.tool_calls)
        return replace(run, answer=printed.answer, calls=calls, asked=case.under(guidance).messages)


@dataclass(frozen=True)
class HermesAgent:
    program: Program

    @property
    def identity(self) -> str:
        return f"hermes {self.program.model.identity}"

    def run(self, case: Case, guidance: str, sample: int = 0) -> Run:
        """Hermes cannot be given other tools, so a case that brings some is put straight to its model."""
        if case.brings_tools:
            return BuiltinAgent(self.program.model, self.program.settings).run(case, guidance, sample)
        if case.chat()[1:]:
            raise InputError(
                f"Case {case.id} has earlier messages, which Hermes cannot be given. Use --runner builtin."
            )
        with sandbox(case.files) as box:
            return with_tests(self.run_in(box, case, guidance, sample), box, case, self.program.settings)

    def run_in(self, box: Sandbox, case: Case, guidance: str, sample: int) -> Run:
        """Hermes's own home is `~/.hermes` in this sandbox."""
        name, turns = self.program.model_name, self.program.settings.max_turns
        config = {
            # Hermes refuses a smaller context. The real limit is kept by strop's own client.
            "model": {"provider": "custom", "base_url": relay.URL, "default": name, "context_length": 131072},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
            "auxiliary": {"title_generation": {"enabled": False}},
        }
        # Approvals would only wait for a person: the sandbox is what confines its commands.
        arguments = ["chat", f"--query={case.prompt}", "-Q", "--yolo", "-t", TOOLSETS, f"--max-turns={turns}"]
        environment = {"HERMES_HOME": f"{HOME}/.hermes", "HERMES_EPHEMERAL_SYSTEM_PROMPT": guidance}
        box.plant(".hermes/config.yaml", json.dumps(config))
        request = Request((), sample=sample, about=case.prompt)
        finished, run = self.program.execute(box, request, arguments, "", environment)
        database = box.fetch(".hermes", box.folder / "fetched") / "state.db"
        kept = conversations(database) if database.is_file() else ()
        messages = [message for found in kept for message in found.messages]
        replies = [message for message in messages if message["role"] == "assistant"]
        if not replies:
            raise self.program.crashed(finished)
        last = replies[-1]
        cut_off = len(replies) > turns or "tool_calls" in last or last.get("finish_reason") == "length"
        run = replace(run, asked=case.under(guidance).messages)
        return replace(run, answer=str(last["content"]), calls=calls_in(messages), cut_off=cut_off)


def locate(settings: AgentSettings) -> tuple[tuple[str, ...], tuple[Path, ...]]:
    """The agent's command with full paths, and the paths that it needs to see in order to start."""
    if not settings.command and settings.runner == "command":
        raise InputError("Set agent.command to the program that runs your agent.")
    name, *arguments = settings.command or ["hermes"]
    found = shutil.which(Path(name).expanduser())
    if found is None:
        raise InputError(f"There is no program {name}. Install it, or give its full path in agent.command.")
    program = Path(found).absolute()
    files = {a: Path(a).resolve() for a in arguments if os.access(a, os.R_OK) and Path(a).is_file()}
    visible = [*installation(program), *installation(program.resolve()), program.resolve(), *files.values()]
    visible += named_paths(settings)
    # A virtual environment's Python knows its packages only when started through the link.
    start = program if installation(program) else program.resolve()
    command = (str(start), *(str(files.get(argument, argument)) for argument in arguments))
    return command, tuple(dict.fromkeys(visible))
