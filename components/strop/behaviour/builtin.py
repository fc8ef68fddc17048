"""strop's own agent: a tool-calling loop whose terminal and file tools run in the sandbox."""

import json
import time
from dataclasses import dataclass, replace
from typing import Any

from strop.behaviour.cases import Case
from strop.behaviour.dialogue import Use, converse
from strop.behaviour.runs import Run, overdue
from strop.behaviour.sandbox import HOME, Sandbox, sandbox
from strop.behaviour.testing import with_tests
from strop.llm import Call, Cancelled, ChatModel, Request
from strop.settings.agent import AgentSettings
from strop_prompts import render


@dataclass(frozen=True)
class BuiltinAgent:
    model: ChatModel
    settings: AgentSettings

    @property
    def identity(self) -> str:
        return f"builtin {self.model.identity}"

    def run(self, case: Case, guidance: str, sample: int = 0) -> Run:
        if case.brings_tools:
            return self._converse(case, guidance, sample, None)
        with sandbox(case.files) as box:
            run = self._converse(case, guidance, sample, lambda call: json.dumps(self._use(box, call)))
            return with_tests(replace(run, files=box.written()), box, case, self.settings)

    def _converse(self, case: Case, guidance: str, sample: int, use: Use | None) -> Run:
        started = time.monotonic()
        deadline = started + self.settings.run_seconds
        case = case.under(render("behaviour/system", guidance=guidance, sandboxed=use is not None))
        if use:
            case = case.model_copy(update={"tools": json.loads(render("behaviour/tools"))})
        request = Request((), sample=sample, cancelled=lambda: time.monotonic() > deadline)
        try:
            run = converse(self.model, case, request, self.settings.max_turns, use)
        except Cancelled as error:
            raise overdue(self.settings.run_seconds) from error
        return replace(run, seconds=time.monotonic() - started)

    def _use(self, box: Sandbox, call: Call) -> dict[str, Any]:
        """Even files are read and written from inside, where a link cannot lead out."""
        match call.name, call.arguments:
            case "terminal", {"command": str(script)}:
                command, stdin = ["bash", "-c", script], ""
            case "read_file", {"path": str(path)}:
                command, stdin = ["cat", "--", _expanded(path)], ""
            case "write_file", {"path": str(path), "content": str(stdin)}:
                command = ["bash", "-c", 'mkdir -p -- "$(dirname -- "$0")" && cat > "$0"', _expanded(path)]
            case _:
                return {"error": render("behaviour/bad_call")}
        if "\0" in command[-1]:
            return {"error": render("behaviour/bad_call")}
        finished = box.execute(command, self.settings.tool_seconds, self.settings.output_bytes, stdin)
        # 124 is what `timeout` exits with.
        code = 124 if finished.exit_code is None else finished.exit_code
        return {"output": finished.output + finished.errors, "exit_code": code}


def _expanded(path: str) -> str:
    return HOME + path[1:] if path.startswith("~/") else path
