import json
import os
import signal
import subprocess
import sys

import httpx
import pytest

from benchmarks import traffic
from benchmarks.conversations.room import room_for_turns
from strop.conversations import Conversation, Journal, Output, Prompt, Record, Response, log, save, settle
from strop.labels import extract
from strop.settings import Settings
from strop.store import embedded, open_store
from strop.web.credentials import access_token
from tests.conversations.talks import Talk, holding, stored
from tests.ports import spare_port
from tests.scripted_llm import Say
from tests.web.conftest import eventually, running


def picture(data):
    return [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}]


def test_every_stock_follow_up_is_logged_and_takes_feedback(server, store):
    talks = [Talk(server, name=f"chat {i}").say(f"What does product {i} cost?") for i in range(30)]
    for talk in talks:
        talk.messages.clear()
        talk.say("Tell me more").vote(thumb="up")

    assert len(stored(store)) == 60
    assert len({response.conversation for response in stored(store).values()}) == 30


def test_odd_requests_are_logged_whole_and_take_feedback(server, store):
    contents = ["a \0 b", "half \ud83d", "word " * 250_000]
    talks = [Talk(server).say(content).vote(thumb="up") for content in contents]

    assert [stored(store)[talk.ids[0]].messages[0]["content"] for talk in talks] == contents


def test_pictures_are_told_apart_and_not_kept(server, store):
    talks = [
        Talk(server).say(picture(data)).vote(thumb="up") for data in ("QUFBQUFB", "QkJCQkJC", "QUFBQUFB")
    ]

    first, second, again = (stored(store)[talk.ids[0]].prompt.text for talk in talks)
    assert first == again != second
    assert holding(store, "QUFBQUFB") == set()


def test_tool_calls_their_results_the_model_and_the_options_are_kept(server, llm, store):
    llm.script = lambda call: (
        "Packed." if call.messages[1:] else Say(tool_calls=[("find_order", {"number": "7"})])
    )
    talk = Talk(server).say("Where is order 7?")
    talk.messages.append({"role": "tool", "tool_call_id": "call_0", "content": '{"status": "packed"}'})
    talk.send(tools=traffic.shop.TOOLS, temperature=0.2)

    call, answer = (stored(store)[name] for name in talk.ids)
    assert call.conversation == answer.conversation
    assert call.output.text == 'find_order({"number": "7"})'
    assert answer.messages[1]["tool_calls"][0]["function"]["name"] == "find_order"
    assert answer.messages[2] == talk.messages[2]
    assert (answer.model, answer.options) == ("scripted", {"tools": traffic.shop.TOOLS, "temperature": 0.2})


def test_a_stream_that_the_caller_stops_is_logged_as_far_as_it_went(server, llm, store):
    llm.script = lambda call: "word " * 100_000
    body = {"messages": [{"role": "user", "content": "Go on and on"}], "stream": True}
    with server.http.stream("POST", "/v1/chat/completions", json=body) as reply:
        next(line for line in reply.iter_lines() if "word" in line)

    response = eventually(lambda: stored(store).get(reply.headers["x-strop-response-id"]))
    assert response.finish == "stopped"
    assert response.output.text.startswith("word")


def test_an_edited_turn_and_a_changing_system_text_come_back_as_they_were_sent(server, store):
    talk = Talk(server, system="It is 10:00:00.").say("How much is the Alder tent?", "And the stove?")
    sent = [talk.messages[:2], talk.messages[:4]]
    talk.messages[0], talk.messages[3:] = {"role": "system", "content": "It is 10:01:00."}, []
    sent.append(talk.say("And the flask?").messages[:4])

    assert [list(stored(store)[name].messages) for name in talk.ids] == sent
    assert store.query("select count(*) from conversations union all select count(*) from messages") == [
        {"count": 1},
        {"count": 5},
    ]


def test_two_hundred_turns_take_at_most_three_times_their_text(store):
    room = room_for_turns(store, turns=200, conversations=3)
    assert room.text > 3 * 250_000
    assert room.stored <= 3 * room.text


def test_feedback_does_not_wait_for_an_import_of_the_same_prompt(server, store):
    question, answers = "How heavy is the tent?", (Output("ok"), Output("No idea"))
    with store.transaction() as importing:
        save(store, [Record(Prompt(question, group="from a file"), answers, "a")], importing)
        # The import is still open, so a wait for it would never end.
        Talk(server).say(question).vote(thumb="up")
        Talk(server).say("Something unrelated").vote(thumb="up")
        settle(importing)

    asked = store.query("select distinct split from prompts where text = %s and split <> 'none'", [question])
    assert len(asked) == 1


def test_a_response_takes_feedback_after_its_server_was_killed(llm, store, serve):
    port, headers = spare_port(), {"authorization": f"Bearer {access_token(store.settings)}"}
    process = subprocess.Popen([sys.executable, "-m", "strop_flows.cli", "serve", "--port", str(port)])
    try:
        with store.transaction() as blocking, httpx.Client(headers=headers, timeout=120) as http:
            # So that nothing reaches Postgres before the kill.
            blocking.execute("lock conversations in exclusive mode")
            body = {"messages": [{"role": "user", "content": "Hello"}]}
            reply = eventually(
                lambda: _posted(http, f"http://127.0.0.1:{port}/v1/chat/completions", body), 120
            )
            process.kill()
            process.wait()
    finally:
        process.kill()

    assert serve().feedback(reply.json(), thumb="up").status_code == 200
    assert len(extract(store)) == 1


def _posted(http, url, body):
    try:
        return http.post(url, json=body)
    except httpx.ConnectError:
        return None


def test_the_journal_gives_up_past_its_limit_and_skips_a_damaged_file(store, monkeypatch):
    monkeypatch.setattr(log, "MAX_WAITING_BYTES", 50_000)
    lost = []
    journal = Journal(store, lambda: lost.append(1))
    for i in range(5):
        messages = ({"role": "user", "content": "x" * 10_000}, {"role": "assistant", "content": "ok"})
        journal.add(Conversation(messages, (Response(1, f"response {i}"),)))
    assert len(journal.waiting) == 3
    journal.waiting[1].write_text('{"messages": [')

    journal.flush()

    assert (set(stored(store)), len(lost), journal.waiting) == ({"response 0", "response 2"}, 3, [])


def test_a_server_starts_its_private_postgres_again(llm, tmp_path):
    settings = Settings(home=tmp_path / "home", chat=llm.settings())
    try:
        with open_store(settings) as store, running(store) as server:
            postmaster = settings.home / "postgres" / "data" / "postmaster.pid"
            os.kill(int(postmaster.read_text().split()[0]), signal.SIGQUIT)
            response = server.ask("Hello")

            eventually(lambda: server.feedback(response, thumb="up").status_code == 200, 120)
    finally:
        embedded.stop(settings)


@pytest.mark.parametrize("known", [True, False])
def test_the_shops_traffic_comes_back_whole(server, llm, store, known):
    llm.script = lambda call: _said(traffic.assistant(call.body))
    sent = {}

    def chat(request):
        body = request if known else request | {"user": None}
        reply = server.http.post("/v1/chat/completions", json=body).json()
        sent[reply["id"]] = request, held.id
        return reply["choices"][0]["message"]

    for held in traffic.conversations(days=1, a_day=40, thumbs_a_day=10):
        for exchange in traffic.play(held, chat):
            if exchange.feedback:
                server.feedback({"id": list(sent)[-1]}, **exchange.feedback).raise_for_status()

    found, owners = stored(store), {}
    assert found.keys() == sent.keys()
    for name, (request, owner) in sent.items():
        assert [m["content"] for m in found[name].messages] == [m["content"] for m in request["messages"]]
        assert owners.setdefault(found[name].conversation, owner) == owner
    assert len(owners) == 40 or not known


def _said(message):
    calls = [call["function"] for call in message.get("tool_calls", ())]
    return Say(message["content"] or "", [(call["name"], json.loads(call["arguments"])) for call in calls])
