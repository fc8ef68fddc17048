import pytest

from strop.behaviour.cases import parse_case
from strop.behaviour.dialogue import converse
from strop.behaviour.scorer import CaseScorer
from strop.errors import InputError
from strop.evolve.targets.reading import read_target
from strop.llm import Request, chat_model
from strop.scoring import own_scorer
from strop.settings import Settings
from tests.scripted_llm import Say

LOOKUP = {"name": "lookup", "parameters": {"type": "object"}}
SO_FAR = [
    {"role": "system", "content": "Be brief.\n\nPassage: orders ship on Mondays."},
    {"role": "user", "content": "hi"},
    {"role": "assistant", "content": "Hello."},
    {"role": "user", "content": "Where is order 7?"},
]


def case(**fields):
    return parse_case({"id": "order", "messages": SO_FAR, "tools": [LOOKUP]} | fields, "test")


def test_a_case_starts_from_its_messages_with_its_own_tools_options_and_results(llm):
    llm.script = lambda call: (
        call.last if call.messages[-1]["role"] == "tool" else Say(tool_calls=[("lookup", {"order": 7})])
    )
    recorded = [{"name": "lookup", "arguments": {"order": 7}, "output": "In Leeds."}]
    asked = case(recorded=recorded, options={"temperature": 0.3})
    run = converse(chat_model(llm.settings()), asked, Request(()), 4)
    assert (asked.prompt, run.answer, run.cut_off) == ("Where is order 7?", "In Leeds.", False)
    first = llm.calls[0].body
    assert (first["messages"], first["tools"][0]["function"], first["temperature"]) == (SO_FAR, LOOKUP, 0.3)


def test_a_call_that_was_not_recorded_ends_the_run_with_no_result(llm):
    llm.script = lambda call: Say(tool_calls=[("lookup", {"order": 8})])
    recorded = [{"name": "lookup", "arguments": {"order": 7}, "output": "In Leeds."}]
    run = converse(chat_model(llm.settings()), case(recorded=recorded), Request(()), 4)
    assert ([(c.arguments, c.output) for c in run.calls], run.cut_off) == ([({"order": 8}, "")], False)
    assert len(llm.calls) == 1


def test_a_prompt_follows_messages_that_end_on_the_assistants_turn():
    assert case(messages=SO_FAR[:3], prompt="Where is order 7?").chat() == SO_FAR
    with pytest.raises(InputError, match="prompt: it is missing"):
        case(messages=SO_FAR[:3])


def test_the_users_scorer_sees_the_candidate_in_the_logged_system_message(llm, tmp_path):
    (tmp_path / "prompt.md").write_text("Be brief.\n")
    (tmp_path / "grade.py").write_text("def grade(messages, output):\n    return 1, messages[0]['content']\n")
    settings, model = Settings(), chat_model(llm.settings())
    run = read_target(tmp_path / "prompt.md").answer(model, settings, {"text": "Cite it."}, case())
    scorer = CaseScorer([case()], model, own_scorer(settings.scorer, f"{tmp_path}/grade.py:grade"))
    assert scorer.score(case(), [run])[0].feedback == "Cite it.\n\nPassage: orders ship on Mondays."
