"""How each kind of text is put to work on one example."""

from dataclasses import replace

from strop.behaviour.cases import Case
from strop.behaviour.runners import agent_runner, is_own_file
from strop.behaviour.runs import Call, Run
from strop.evolve.search.rollouts import Perform
from strop.evolve.targets import Parts, Target
from strop.llm.chat import ChatModel, Message, Reply, Request
from strop.store import Store


def single_reply(store: Store, target: Target, model: ChatModel) -> Perform:
    """Calls to tools are recorded, and never carried out."""
    temperature = store.settings.evolve.temperature

    def perform(parts: Parts, case: Case) -> Run:
        messages: list[Message] = [{"role": "user", "content": case.prompt}]
        if target.kind != "tools":
            messages.insert(0, {"role": "system", "content": target.text(parts)})
        return _run(model.complete(Request(messages, temperature=temperature, tools=target.tools(parts))))

    return perform


def rewriting(store: Store, target: Target, model: ChatModel) -> Perform:
    """A template rewrites the model's plain answer, which is recorded once for all candidates."""
    from strop.sharpen.templates import final_answer, rewrite_request

    temperature = store.settings.evolve.temperature

    def perform(parts: Parts, case: Case) -> Run:
        plain = model.complete(Request([{"role": "user", "content": case.prompt}], temperature=temperature))
        request = rewrite_request(target.text(parts), case.prompt, plain.text, store.settings.goal)
        run = _run(model.complete(replace(request, temperature=temperature)))
        return replace(run, answer=final_answer(run.answer))

    return perform


def through_agent(store: Store, target: Target) -> Perform:
    """An agent that reads the file itself sees the candidate in its place. Any other is given it as guidance."""
    runner = agent_runner(store, replay=True)

    def perform(parts: Parts, case: Case) -> Run:
        if is_own_file(store.settings.agent, target.path):
            replaced = {target.path: target.written(parts).encode()}
            return agent_runner(store, replay=True, replaced=replaced).run(case, "")
        if target.kind == "tools":
            return runner.run(case.model_copy(update={"tools": target.tools(parts)}), "")
        return runner.run(case, target.text(parts))

    return perform


def _run(reply: Reply) -> Run:
    calls = tuple(Call(call.name, call.arguments) for call in reply.tool_calls)
    return Run(reply.text, calls, reply.tokens, reply.seconds, reply.finish == "length")
