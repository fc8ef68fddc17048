"""strop's own agent: a tool-calling loop whose terminal and file tools run in the sandbox."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from strop.behaviour.cases import Case
from strop.behaviour.runs import Run, overdue
from strop.behaviour.sandbox import HOME, Sandbox, sandbox
from strop.llm import Call, Cancelled, ChatModel, Message, Request, calls_in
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
        if case.tools:
            return self._converse(case, guidance, sample, None)
        with sandbox(case.files) as box:
            run = self._converse(case, guidance, sample, lambda call: self._use(box, call))
            return replace(run, files=box.written())

    def _converse(
        self, case: Case, guidance: str, sample: int, use: Callable[[Call], dict[str, Any]] | None
    ) -> Run:
        """With nothing to carry calls out, the first reply is the whole run."""
        started, tokens = time.monotonic(), 0
        system = render("behaviour/system", guidance=guidance, sandboxed=use is not None)
        schemas = case.tools or json.loads(render("behaviour/tools"))
        tools = [tool if "function" in tool else {"type": "function", "function": tool} for tool in schemas]
        messages: list[Message] = [{"role": "system", "content": system}] if system else []
        messages.append({"role": "user", "content": case.prompt})
        deadline = started + self.settings.run_seconds
        request = Request(
            (), sample=sample, tools=tools, about=case.prompt, cancelled=lambda: time.monotonic() > deadline
        )
        for _ in range(self.settings.max_turns):
            try:
                reply = self.model.complete(replace(request, messages=list(messages)))
            except Cancelled as error:
                raise overdue(self.settings.run_seconds) from error
            tokens += reply.tokens
            messages.append(reply.message)
            if use is None or not reply.tool_calls:
                break
            for call in reply.tool_calls:
                messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(use(call))})
        cut_off = reply.finish == "length" or messages[-1]["role"] == "tool"
        return Run(reply.text, calls_in(messages), tokens, time.monotonic() - started, cut_off)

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
