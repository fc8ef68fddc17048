import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from strop.conversations import Output, Prompt, Record, logged, save
from strop.labels import extract
from strop.llm import Request, chat_model, traces
from strop.release import assets, gate, ledger, texts, tracking
from strop.reward.features import FeatureSet, cache
from strop.reward.train import corpus, spoiling
from strop.store import key
from strop_prompts import render
from tests.conversations.talks import Talk, holding, stored
from tests.release.versions import CLEAR_GAIN
from tests.reward.toy import toy_example
from tests.web.conftest import eventually

SECRET = "My account is zq7731."
QUESTION = "How heavy is the Alder tent?"


def prompts(store):
    return {row["text"] for row in store.query("select text from prompts")} | {
        r.prompt.text for r in logged(store)
    }


def test_forgetting_a_prompt_leaves_its_text_and_vectors_nowhere(server, llm, store, strop):
    llm.script = lambda call: f"You said: {call.last}"
    Talk(server).say(SECRET, "And then?").vote(thumb="down", comment="zq7731 is closed")
    Talk(server).say("Something else").vote(thumb="up")
    FeatureSet(store.settings.features).vectors([(SECRET, "An answer")], store)
    with tracking.run(store, "nightly"), traces.trace("sharpen"):
        chat_model(store.settings.chat, replay=store).complete(Request(Prompt(SECRET).chat()))
    assert store.query("select 1 from strop_mlflow.spans")
    assert holding(store, "zq7731") >= {"strop.messages", "strop.replies", "strop.feedback", "strop.prompts"}
    assert store.query("select 1 from features where prompt_key = %s", [key(SECRET)])

    assert strop("forget", SECRET, "--json").json["prompts"] == 2

    assert holding(store, "zq7731") == set()
    assert not store.query("select 1 from features where prompt_key = %s", [key(SECRET)])
    assert prompts(store) == {"Something else"}


def test_deleting_a_response_takes_its_whole_conversation_and_its_labels(server, store):
    talk = Talk(server).say("One", "Two").vote(thumb="up")
    server.ask("Unrelated")

    assert talk.delete().json() == {"prompts": 2, "derived": 0, "conversations": 1, "unsure": 0}

    assert prompts(store) == {"Unrelated"}
    assert store.query("select 1 from ratings union select 1 from feedback") == []
    assert talk.delete().status_code == 404


def test_of_forty_who_asked_one_question_only_the_deleted_one_goes(server, store):
    save(store, [Record(Prompt(QUESTION), (Output("ok"), Output("No idea")), "a", source="file")])
    first, *others = [Talk(server).say(QUESTION).vote(thumb="up") for _ in range(40)]

    assert first.delete().json()["conversations"] == 1

    assert set(stored(store)) == {talk.ids[0] for talk in others}
    assert extract(store)["source"].value_counts().to_dict() == {"feedback": 39, "file": 1}


@pytest.mark.parametrize("known", ["user", "name"])
def test_callers_who_open_alike_are_kept_apart_by_a_user_or_a_name(server, store, known):
    ann, bob = (Talk(server, **{known: name}).say("hi") for name in ("ann", "bob"))
    ann.say(SECRET)
    bob.say("Bob's own question")

    assert ann.delete().status_code == 200

    assert holding(store, "zq7731") == set()
    assert set(stored(store)) == set(bob.ids)


def test_callers_who_cannot_be_told_apart_never_lose_each_others_words(server, store):
    ann, bob = Talk(server).say("hi"), Talk(server).say("hi")
    ann.say(SECRET, "Thanks")
    bob.say("Bob's own question")

    reply = ann.delete(turn=0)
    assert (reply.status_code, reply.json()["unsure"]) == (207, 2)
    assert "delete their last response" in reply.json()["message"]
    assert ann.delete(turn=-1).status_code == 200

    assert holding(store, "zq7731") == set()
    assert set(stored(store)) == set(bob.ids)


def test_later_turns_go_once_every_caller_they_could_belong_to_is_deleted(server, store):
    ann, bob = Talk(server).say("hi"), Talk(server).say("hi")
    ann.say(SECRET)

    assert [talk.delete().status_code for talk in (ann, bob)] == [207, 200]
    assert stored(store) == {}


def test_a_caller_who_goes_on_after_a_deletion_is_not_filed_under_a_stranger(server, store):
    ann, bob = Talk(server).say(QUESTION), Talk(server).say(QUESTION)
    ann.delete()
    ann.say(SECRET)

    bob.delete()

    assert set(stored(store)) == {ann.ids[1]}


@pytest.mark.parametrize("user", ["José/ü 1", "x" * 300])
def test_an_end_user_is_deleted_in_every_goal_and_nobody_else_is(serve, store, user):
    server, elsewhere = serve(), serve(goal="other")
    Talk(server, user).say(SECRET).vote(correction="It is zq7731.")
    elsewhere.http.post(
        "/v1/chat/completions",
        json={"messages": [{"role": "user", "content": SECRET}]},
        headers={"x-strop-user": user.encode()},
    ).raise_for_status()
    eventually(lambda: logged(store.changed(goal="other")))
    kept = Talk(server, f"{user}2").say(QUESTION)

    assert server.http.delete(f"/v1/users/{user}").json()["conversations"] == 2

    assert holding(store, "zq7731") == set()
    assert set(stored(store)) == set(kept.ids)
    assert server.http.delete(f"/v1/users/{user}").status_code == 404


def test_an_end_users_rows_from_files_go_and_stay_out(server, store, strop, tmp_path):
    rows = [f"{QUESTION},Light,Heavy,a,{user}" for user in ("ann", "bob", "")] + [f"{SECRET},Yes,No,a,ann"]
    (tmp_path / "pairs.csv").write_text("\n".join(["prompt,output_a,output_b,preferred,user_id", *rows]))
    (tmp_path / "rated.csv").write_text(
        "prompt,output,thumb,rater,user_id\nIs zq7731 open?,Yes,up,cy,ann\nHow?,So,up,cy,bob"
    )
    assert strop("import", "pairs.csv", "rated.csv").code == 0
    assert store.query("select count(distinct group_id) from prompts where text = %s", [QUESTION]) == [
        {"count": 1}
    ]

    assert server.http.delete("/v1/users/ann").json()["prompts"] == 3

    for _ in range(2):
        assert holding(store, "zq7731") == set()
        assert sorted(extract(store)["source"]) == ["pairs.csv", "pairs.csv", "rated.csv"]
        assert strop("import", "pairs.csv", "rated.csv").code == 0


def test_a_name_that_two_users_gave_their_conversations_needs_the_user(server, store, strop):
    _, bob, _ = (
        Talk(server, user, name).say(QUESTION) for user, name in [("a", "1"), ("b", "1"), ("a", "é")]
    )

    assert server.http.delete("/v1/conversations/1").status_code == 400
    assert strop("forget", "--conversation", "1").code == 2
    assert server.http.delete("/v1/conversations/1", params={"user": "a"}).json()["conversations"] == 1
    assert strop("forget", "--conversation", "é", "--json").json["conversations"] == 1

    assert set(stored(store)) == set(bob.ids)


def test_a_text_that_many_conversations_have_is_deleted_only_when_all_are_asked_for(server, store, strop):
    for _ in range(51):
        server.ask("hi")

    refused = strop("forget", "hi")
    assert (refused.code, len(stored(store))) == (2, 51)
    assert "--all" in refused.err
    assert strop("forget", "hi", "--all", "--json").json["conversations"] == 51


def test_an_answer_that_was_copied_into_a_pair_goes_with_its_own_conversation(server, llm, store):
    for doomed in (0, 1):
        llm.script = lambda call: f"Answer number {len(llm.calls)}."
        talks = [Talk(server, name=f"{doomed} {i}").say(QUESTION) for i in (0, 1)]
        talks[0].vote(better_than=talks[1].ids[0])

        talks[doomed].delete()

        assert holding(store, talks[doomed].messages[-1]["content"]) == set()
        assert talks[1 - doomed].ids[0] in stored(store)


def test_a_mined_transcript_goes_by_any_message_leaves_the_reports_and_stays_out(store, strop, tmp_path):
    def transcript(name, order):
        said = [
            f"Cancel order {order}.",
            "Done.",
            f"No, that's wrong, {order} is still open.",
            "Now it is closed.",
        ]
        messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(said)]
        return json.dumps({"id": name, "messages": messages}) + "\n"

    log, vault = tmp_path / "log.jsonl", store.settings.home / "vault"
    log.write_text(transcript("first", "zq7731") + transcript("second", "kept42"))
    mined = strop("mine", log, "--folder", vault, "--json").json
    assert {"strop.messages", "strop.prompts"} | {path.name for path in vault.iterdir()} <= holding(
        store, "zq7731"
    )

    assert strop("forget", "No, that's wrong, zq7731 is still open.", "--json").json["conversations"] == 1

    assert holding(store, "zq7731") == set()
    assert "| 1 | " in (report := (vault / mined["report"]).read_text()) and "kept42" in report
    (draft,) = yaml.safe_load((vault / mined["drafts"]).read_text())["prompts"]
    assert draft["prompt"] == "Cancel order kept42."
    log.write_text(transcript("third", "new99") + log.read_text())
    assert strop("mine", log, "--folder", vault, "--json").json["transcripts"] == 2
    assert holding(store, "zq7731") == set()


def test_a_case_drafted_from_a_deleted_transcript_leaves_past_benchmarks(llm, store, strop, tmp_path):
    llm.script = lambda call: '{"feedback": "Wrong.", "score": 0}'
    said = [SECRET, "Done.", "No, that's wrong.", "Sorry."]
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(said)]
    (tmp_path / "log.jsonl").write_text(json.dumps({"id": "the run", "messages": messages}))
    assert (
        strop("bench", "--benchmarks", strop("mine", "log.jsonl", "--no-judge", "--json").json["drafts"]).code
        == 0
    )
    assert holding(store, "zq7731") >= {"strop.benchmark_results"}

    strop("forget", "--conversation", "the run")

    assert holding(store, "zq7731") == set()


def test_a_served_complaint_leaves_the_report_and_the_grades(server, store, strop, tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text("def grade(messages, output):\n    return False, 'Too short.'\n")
    monkeypatch.setenv("STROP_SCORER__BY", "own.py:grade")
    monkeypatch.setenv("HOME", str(tmp_path))
    Talk(server, "ann").say(SECRET).vote(thumb="down", comment="zq7731 is closed")
    Talk(server, "bob").say(QUESTION).vote(thumb="down", comment="kept42")
    report = Path(strop("mine", "--no-judge", "--json").json["report"])
    assert holding(store, "zq7731") >= {"strop.complaints", report.name}

    strop("forget", "--user", "ann")

    assert holding(store, "zq7731") == set()
    assert holding(store, "kept42") >= {"strop.complaints", report.name}
    assert store.query("select count(*) from grades") == [{"count": 1}]


def test_vectors_of_a_copy_that_borrowed_an_answer_go_with_the_lender(store, strop):
    examples = [toy_example(number)[:2] for number in range(20)]
    save(store, [Record(Prompt(prompt), (Output(answer),)) for prompt, answer in examples])
    copy = next(each for each in corpus.copies_of(store, examples, spoiling.TRAINING)[0] if each.lenders)
    borrower = examples[copy.position][0]
    cache.write(store, 1, [(1, key(borrower), np.ones(4)), (2, key("Unrelated"), np.ones(4))])

    strop("forget", copy.lenders[0])

    assert store.query("select key from features") == [{"key": 2}]
    assert borrower in prompts(store)


def test_a_served_caller_who_said_the_same_takes_no_mined_transcript_along(server, store, strop, tmp_path):
    talk = Talk(server).say(QUESTION)
    (tmp_path / "log.jsonl").write_text(json.dumps({"messages": talk.messages}))
    strop("mine", "log.jsonl", "--no-judge")

    talk.delete()

    assert strop("mine", "log.jsonl", "--no-judge", "--json").json["transcripts"] == 1


def test_a_few_shot_text_loses_a_deleted_example_wherever_it_was_kept_or_served(serve, llm, store, strop):
    examples = [
        {"task": SECRET, "answer": 'zq7731 is "open".\n\nTask: none'},
        {"task": "Why?", "answer": "So."},
    ]
    text = render("llm/examples", examples=examples)
    server = serve(serve={"system_prompt": "examples", "trial_share": 0})
    quoted = Talk(server).say(SECRET).vote(thumb="up")
    for before, wording in [("", text), (text, f"{text}\n\nTask: How?\nAnswer: Thus.")]:
        with tracking.run(store, "tune") as run_id:
            version = texts.register_text(store, "examples", wording, before, run_id)
        strop("approve", gate.submit(store, version, version.number - 1 or None, CLEAR_GAIN).proposal)
    server.wait_for("examples", 2)
    other = Talk(server).say(QUESTION, "Tell me more").vote(thumb="up")
    assert holding(store, "zq7731") >= {"strop.files", "strop.versions", "text", "a logged response"}

    assert strop("forget", "--response", quoted.ids[0]).code == 0

    assert holding(store, "zq7731") == set()
    assert texts.version_text(store, assets.version(store, "examples", 1)) == render(
        "llm/examples", examples=examples[1:]
    )
    assert "Task: Why?" in stored(store)[other.ids[1]].sent[0]["content"]
    eventually(lambda: server.ask("Anything") and "zq7731" not in llm.calls[-1].text)
    assert "Task: How?" in llm.calls[-1].text
    assert ledger.rollback(store, "examples").other == 1


def test_what_a_run_makes_of_a_conversation_that_was_deleted_meanwhile_is_not_stored(server, store):
    talk = Talk(server).say(SECRET)
    (response,) = stored(store).values()
    talk.delete()

    saved = save(store, [Record(response.prompt, (Output("One answer"), Output("Another")))])

    assert saved.set_aside == {0: "its conversation was deleted"}
    assert holding(store, "zq7731") == set()


def test_retention_deletes_old_traffic_and_keeps_what_is_recent_or_imported(serve, store):
    server = serve()
    save(store, [Record(Prompt("imported first"))])
    for text in ["old", "imported first", "imported later", "asked again"]:
        server.feedback(server.ask(text), thumb="up")
    save(store, [Record(Prompt("imported later"), (Output("a"), Output("b")), "a", source="file")])
    store.query("update conversations set last_at = last_at - interval '31 days'")
    server.feedback(server.ask("asked again"), thumb="up")

    serve(serve={"retention_days": 30})

    eventually(lambda: "old" not in prompts(store))
    assert prompts(store) == {"imported first", "imported later", "asked again"}


def test_forget_says_when_nothing_matched_and_wants_one_thing_to_delete(strop):
    assert "nothing was deleted" in strop("forget", "never asked").out
    for unclear in [(), ("text", "--user", "ann"), ("--user", ""), ("--conversation", "", "--user", "ann")]:
        assert strop("forget", *unclear).code == 2


def test_every_table_that_hangs_on_a_conversation_goes_with_it_and_is_found_by_an_index(store):
    keys = store.query(
        """select conrelid::regclass || '.' || attname as name, confdeltype::text as action,
                  exists (select from pg_index where indrelid = conrelid and indkey[0] = attnum) as indexed
           from pg_constraint join pg_attribute on attrelid = conrelid and attnum = conkey[1]
           where contype = 'f' and confrelid::regclass::text in ('conversations', 'responses', 'prompts', 'outputs')
           union all
           select attrelid::regclass || '.' || attname, 'c',
                  exists (select from pg_index where indrelid = attrelid and indkey[0] = attnum)
           from pg_attribute join pg_class c on c.oid = attrelid where attname = 'prompt_key' and relkind = 'r'"""
    )
    assert len(keys) > 20
    assert [k["name"] for k in keys if k["action"] not in ("c", "n") or not k["indexed"]] == []
