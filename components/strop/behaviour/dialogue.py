"""A case put to a chat model: its replies and their calls' results, until it answers."""

from collections.abc import Callable
from dataclasses import replace

from strop.behaviour.cases import Case
from strop.behaviour.runs import Run
from strop.llm import Call, ChatModel, Request, calls_in, resent

Use = Callable[[Call], str | None]
"""A call's result. None ends the run there."""


def converse(model: ChatModel, case: Case, request: Request, turns: int, use: Use | None = None) -> Run:
    """`request` has what the case does not set itself. Without `use`, calls get the case's recorded results."""
    use, asked = use or playback(case), case.chat()
    request = _with_its_own(case, request)
    messages, tokens, seconds, unanswered = list(asked), 0, 0.0, False
    for _ in range(turns):
        reply = model.complete(replace(request, messages=list(messages)))
        tokens, seconds = tokens + reply.tokens, seconds + reply.seconds
        messages.append(reply.message)
        for call in reply.tool_calls:
            if unanswered := (result := use(call)) is None:
                break
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        if unanswered or not reply.tool_calls:
            break
    cut_off = reply.finish == "length" or (bool(reply.tool_calls) and not unanswered)
    return Run(reply.text, calls_in(messages[len(asked) :]), tokens, seconds, cut_off, asked=tuple(asked))


def _with_its_own(case: Case, request: Request) -> Request:
    """A case with options is a caller's request, which is sent again as it was."""
    tools = [tool if "function" in tool else {"type": "function", "function": tool} for tool in case.tools]
    if not case.options:
        return replace(request, tools=tools, about=case.prompt)
    body = case.options | ({"tools": tools} if tools else {})
    again = resent(case.chat(), body, case.protocol, sample=request.sample, about=case.prompt)
    return replace(again, cancelled=request.cancelled)


def playback(case: Case) -> Use:
    """Nothing is run, and no result is made up: a call that was not recorded ends the run.

    A call that was recorded several times gets those results in order, and then the last one again.
    """
    waiting = list(case.recorded)

    def use(call: Call) -> str | None:
        same = [each for each in waiting if (each.name, each.arguments) == (call.name, call.arguments)]
        if same[1:]:
            waiting.remove(same[0])
        return same[0].output if same else None

    return use
