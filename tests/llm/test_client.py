import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from strop.errors import ServiceError
from strop.llm import priority
from strop.llm.chat import Cancelled, PromptTooLong, Request
from strop.llm.client import chat_model, complete_all
from strop.llm.messages import Call
from strop.llm.traces import trace
from strop.release import tracking
from strop.store import key
from tests.scripted_llm import Say

both_apis = pytest.mark.parametrize("backend", ["openai", "ollama"])


def ask(text="question", **more):
    return Request([{"role": "user", "content": text}], **more)


def eventually(condition):
    for _ in range(2000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("it never happened")


@both_apis
def test_a_reply_carries_text_tokens_and_log_probability(llm, backend):
    llm.script = lambda call: Say("forty two", logprob=-0.5)
    model = chat_model(llm.settings(backend=backend, api_key="sesame"))
    reply = model.complete(ask("what is it", logprobs=True))
    assert (reply.text, reply.finish, reply.prompt_tokens, reply.completion_tokens) == (
        "forty two",
        "stop",
        3,
        2,
    )
    assert reply.logprob == -0.5
    assert llm.calls[0].headers["Authorization"] == "Bearer sesame"


@both_apis
def test_tool_calls_come_back_structured(llm, backend):
    llm.script = lambda call: Say(tool_calls=[("terminal", {"command": "ls"})])
    reply = chat_model(llm.settings(backend=backend)).complete(ask(tools=[{"type": "function"}]))
    assert reply.tool_calls == (Call("terminal", {"command": "ls"}, id="call_0"),)


def test_ollama_gets_earlier_tool_calls_in_its_own_form(llm):
    call = {"id": "c1", "function": {"name": "terminal", "arguments": '{"command": "ls"}'}}
    messages = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "a.txt"},
    ]
    chat_model(llm.settings(backend="ollama")).complete(Request(messages))
    asked, result = llm.calls[0].messages
    assert asked["tool_calls"] == [{"function": {"name": "terminal", "arguments": {"command": "ls"}}}]
    assert result == {"role": "tool", "content": "a.txt", "tool_name": "terminal"}


@pytest.mark.parametrize(
    ("said", "text"),
    [("hmm</think>42", "42"), ("<think></think>42", "42"), ("<think>hmm", ""), ("4\0002", "42")],
)
def test_g1_reasoning_is_taken_out(llm, said, text):
    llm.script = lambda call: said
    assert chat_model(llm.settings()).complete(ask()).text == text


def test_g2_ollama_is_told_the_context_size_and_a_cut_prompt_is_an_error(llm):
    llm.script = lambda call: Say("fine", prompt_tokens=300)
    with pytest.raises(PromptTooLong, match="300 tokens"):
        chat_model(llm.settings(backend="ollama", context=300)).complete(ask("x" * 5000))
    assert (llm.calls[0].body["options"]["num_ctx"], llm.calls[0].body["truncate"]) == (300, False)


@both_apis
@pytest.mark.parametrize(
    "say", [Say("fine", prompt_tokens=2048), Say("the input exceeds the context length", status=500)]
)
def test_g2_a_prompt_that_was_not_all_read_is_an_error_and_is_not_retried(llm, backend, say):
    llm.script = lambda call: say
    with pytest.raises(PromptTooLong):
        chat_model(llm.settings(backend=backend)).complete(ask("word " * 5000))
    assert len(llm.calls) == 1


@both_apis
def test_g8_replies_are_replayed_until_the_model_changes_under_its_name(llm, store, backend):
    def complete():
        return chat_model(llm.settings(backend=backend), replay=store).complete(ask())

    llm.script = lambda call: llm.digest
    assert [(r.text, r.replayed) for r in (complete(), complete())] == [("first", False), ("first", True)]
    llm.digest = "second"
    assert complete().text == "second"
    assert store.query("select distinct prompt_key from replies") == [{"prompt_key": key("question")}]


def test_requests_overlap_up_to_the_limit_and_keep_their_order(llm):
    together = threading.Barrier(3, timeout=20)
    llm.script = lambda call: (together.wait(), str(call.seed))[1]
    replies = complete_all(chat_model(llm.settings(concurrency=3)), [ask(sample=i) for i in range(9)])
    assert [reply.text for reply in replies] == list("012345678")
    assert llm.most_active == 3


def test_a_busy_server_is_tried_again(llm):
    llm.script = lambda call: Say("busy", status=503) if len(llm.calls) < 2 else "now"
    assert chat_model(llm.settings()).complete(ask()).text == "now"


@pytest.mark.parametrize(
    ("say", "remedy", "calls"),
    [
        (Say("no such model", status=404), "STROP_CHAT__MODEL", 1),
        (Say("out of memory", status=500), "out of memory", 2),
        (Say(seconds=30), "chat.timeout", 2),
    ],
)
def test_a_broken_server_stops_the_call_with_the_remedy(llm, say, remedy, calls):
    llm.script = lambda call: say
    with pytest.raises(ServiceError, match=remedy):
        chat_model(llm.settings(retries=1, timeout=0.5 if say.seconds else 20)).complete(ask())
    assert len(llm.calls) == calls


def test_a_cancelled_request_hangs_up(llm):
    llm.script = lambda call: Say(seconds=60)
    with pytest.raises(Cancelled):
        chat_model(llm.settings()).complete(ask(cancelled=lambda: bool(llm.calls)))
    eventually(lambda: llm.calls[0].hung_up)


def test_o5_a_background_request_gives_way_to_live_traffic_in_another_process(llm):
    llm.script = lambda call: Say(call.last, seconds=60 if len(llm.calls) == 1 else 0)
    hold = (
        "import sys; from strop.llm import priority; from strop.settings.chat import ChatSettings\n"
        "with priority.live(ChatSettings(url=sys.argv[1])): sys.stdin.read()"
    )
    with ThreadPoolExecutor() as threads:
        nightly = threads.submit(chat_model(llm.settings()).complete, ask("nightly"))
        eventually(lambda: llm.calls)
        with subprocess.Popen([sys.executable, "-c", hold, llm.url], stdin=subprocess.PIPE):
            eventually(lambda: llm.calls[0].hung_up)
            chat_model(llm.settings(), live=True).complete(ask("live"))
        assert nightly.result().text == "nightly"
    assert [call.last for call in llm.calls] == ["nightly", "live", "nightly"]


def test_endless_live_traffic_does_not_starve_background_work(llm):
    with priority.live(llm.settings()):
        assert chat_model(llm.settings(yield_seconds=0.2)).complete(ask()).text == "ok"


def test_calls_are_traced_in_mlflow_without_their_text(llm, store):
    with tracking.run(store, "test"), trace("batch"):
        complete_all(chat_model(llm.settings()), [ask("private words", sample=i) for i in range(2)])
    (found,) = tracking.connect(store).search_traces(locations=[tracking.experiment_id(store)])
    assert sorted(span.name for span in found.data.spans) == ["batch", "scripted", "scripted"]
    assert found.info.token_usage["total_tokens"] == 6
    assert "private" not in found.to_json()


def test_dspy_draws_distinct_samples_through_the_client(llm):
    import dspy

    from strop.llm.dspy_engine import dspy_lm

    llm.script = lambda call: f"<answer>{call.seed}</answer>"
    with dspy.context(lm=dspy_lm(chat_model(llm.settings())).copy()):
        answers = [dspy.Predict("question -> answer")(question="why").answer for _ in range(2)]
    assert answers == ["0", "1"]
