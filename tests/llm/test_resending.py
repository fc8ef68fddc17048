from strop.llm import chat_model, resent
from strop.llm.chat import Request
from strop.llm.replay import request_key
from tests.scripted_llm import Say

MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where is order 7?"}]
TOOLS = [{"type": "function", "function": {"name": "find"}}]


def test_a_request_is_sent_again_with_its_own_options_and_no_others(llm):
    llm.script = lambda call: Say(tool_calls=[("find", {"order": 7})])
    options = {"tools": TOOLS, "top_p": 0.3, "chat_template_kwargs": {"enable_thinking": False}}
    reply = chat_model(llm.settings()).complete(resent(MESSAGES, options | {"stream": True}))
    assert llm.calls[0].body == {"model": "scripted", "messages": MESSAGES} | options
    assert reply.transcript == 'find({"order": 7})'


def test_only_what_is_named_changes_in_an_ollama_request(llm):
    options = {"think": False, "keep_alive": "1h", "options": {"num_ctx": 32768, "seed": 5, "top_k": 3}}
    changes = {"temperature": 0.2, "think": True, "top_k": None}
    request = resent(MESSAGES, options, "ollama", changes=changes, sample=2)
    chat_model(llm.settings(backend="ollama"), "other").complete(request)
    assert llm.calls[0].body == {
        "model": "other",
        "messages": MESSAGES,
        "stream": False,
        "think": True,
        "keep_alive": "1h",
        "options": {"num_ctx": 32768, "seed": 7, "temperature": 0.2},
    }


def test_requests_that_differ_in_one_option_are_replayed_apart(llm, store):
    llm.script = lambda call: str(call.body["top_p"])
    model = chat_model(llm.settings(), replay=store)
    replies = [model.complete(resent(MESSAGES, {"top_p": p})) for p in (0.1, 0.2, 0.1)]
    assert [(r.text, r.replayed) for r in replies] == [("0.1", False), ("0.2", False), ("0.1", True)]


def test_a_plain_request_keeps_the_key_that_its_reply_was_recorded_under():
    assert request_key("model@1", Request(MESSAGES, 64, 0.8, 3)) == -3705708883513573300
