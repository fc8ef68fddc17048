"""What real logs hold beside their conversations, and how each command reads them."""

import json
import sqlite3
import uuid
from contextlib import closing

import pytest

from benchmarks.importing import logs
from benchmarks.importing.logs import LOGS, Chat, write
from strop.conversations import Layout, count_conversations, logged, message_text, read_entries, transcripts
from strop.evolve.examples.sources import golden
from strop.evolve.trying.requests import from_file
from strop.labels import preview
from strop.sharpen.tasks import read_tasks
from tests.formats.test_tables import ASKED, BAD, GOOD, GRANITE, TIN, Q, shown

SYSTEM = [{"role": "system", "content": "Be brief."}]
CHAT = Chat(
    "c1", [*SYSTEM, *ASKED, *GRANITE, {"role": "user", "content": "No, a metal."}, *TIN], {2: False, 4: True}
)
ANSWERED = [(f"user: {Q}", GOOD)]


def said(path):
    return [[f"{m['role']}: {message_text(m)}" for m in entry.messages] for entry in read_entries(path)]


def attributes(values):
    return [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]


def record(event, body):
    return {"traceId": "t", "spanId": "s", "eventName": event, "body": {"kvlistValue": {"values": body}}}


LAYOUTS = {
    "LiteLLM's spend logs": [
        {
            "request_id": "r",
            "call_type": "acompletion",
            "messages": "{}",
            "proxy_server_request": {"messages": ASKED},
        }
        | {"response": json.dumps({"choices": [{"message": TIN[0]}]})}
    ],
    "LiteLLM with the Responses API": [
        {"call_type": "aresponses", "messages": Q}
        | {
            "response": {
                "object": "response",
                "output": [
                    {"type": "reasoning"},
                    {
                        "type": "message",
                        "role": "assistant",
                        "content": [{"type": "output_text", "text": GOOD}],
                    },
                ],
            }
        }
    ],
    "a batch's request and response": [
        {"request": {"body": {"messages": ASKED}}, "response": {"body": {"choices": [{"message": TIN[0]}]}}}
    ],
    "a Langfuse trace, encoded twice": [
        {
            "trace": {"id": "t", "input": json.dumps(json.dumps(Q)), "output": json.dumps(GOOD)},
            "observations": [],
        }
    ],
    "Langfuse's decorator": [
        {"id": "t", "projectId": "p", "input": {"args": [Q], "kwargs": {}}, "output": GOOD}
    ],
    "OpenLLMetry": [
        {"context": {"span_id": "s"}}
        | {
            "attributes": {
                "gen_ai.prompt.0.role": "user",
                "gen_ai.prompt.0.content": Q,
                "gen_ai.completion.0.content": GOOD,
            }
        }
    ],
    "OpenInference": [
        {"spanId": "s"}
        | {
            "attributes": attributes(
                {
                    f"llm.{side}_messages.0.message.{k}": v
                    for side, (m,) in (("input", ASKED), ("output", TIN))
                    for k, v in m.items()
                }
            )
        }
    ],
    "OpenTelemetry's log records": [
        {"resourceLogs": [{"scopeLogs": [{"logRecords": [each]}]}]}
        for each in (
            record("gen_ai.user.message", attributes({"content": Q})),
            record(
                "gen_ai.choice",
                [{"key": "message", "value": {"kvlistValue": {"values": attributes(TIN[0])}}}],
            ),
        )
    ],
    "Gemini's parts": [
        {
            "messages": [
                {"role": "user", "parts": [{"text": Q}]},
                {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": GOOD}]},
            ]
        }
    ],
    "parts of other kinds that hold words": [
        {
            "messages": [
                {"role": "user", "content": [{"type": "document", "source": {"type": "text", "data": Q}}]},
                {
                    "role": "assistant",
                    "content": [{"type": "Reasoning", "text": "Hm."}, {"type": "markdown", "content": GOOD}],
                },
            ]
        }
    ],
    "Claude's export": [
        {
            "uuid": "c",
            "chat_messages": [{"sender": "human", "text": Q}, {"sender": "assistant", "text": GOOD}],
        }
    ],
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_another_layout_of_a_log_gives_its_texts(tmp_path, name):
    assert shown(write(tmp_path / "log.jsonl", LAYOUTS[name])) == ANSWERED


@pytest.mark.parametrize("name", [name for name in LOGS if "feedback" not in name])
def test_mining_and_tuning_read_what_import_reads(tmp_path, name):
    path = LOGS[name].write(tmp_path, [CHAT])
    (transcript,) = transcripts.read(path)
    assert [turn.text for turn in transcript.turns] == [message["content"] for message in CHAT.messages]
    assert [(task.chat()[-1]["content"], task.outputs) for task in read_tasks(path)] == [
        (Q, (BAD,)),
        ("No, a metal.", (GOOD,)),
    ]


def test_interleaved_messages_are_gathered_and_put_in_order(tmp_path):
    (tmp_path / "m.csv").write_text(
        "chat_id,role,content,created_at\n"
        "b,assistant,Two.,2026-01-04\na,assistant,One.,2026-01-03\nb,user,2?,2026-01-02\na,user,1?,2026-01-01\n"
    )
    assert shown(tmp_path / "m.csv") == [("user: 2?", "Two."), ("user: 1?", "One.")]
    (tmp_path / "one.csv").write_text("role,content\nuser,1?\nassistant,One.\n")
    assert shown(tmp_path / "one.csv") == [("user: 1?", "One.")]


def test_a_tree_of_messages_gives_its_branches_and_its_ranks(tmp_path):
    rows = [
        ("q", None, "prompter", Q, None),
        ("a", "q", "assistant", BAD, 1),
        ("b", "q", "assistant", GOOD, 0),
    ]
    names = ("message_id", "parent_id", "role", "text", "rank")
    path = write(
        tmp_path / "m.jsonl", (dict(zip(names, row, strict=True), message_tree_id="q") for row in rows)
    )
    assert shown(path) == [(f"user: {Q}", BAD), *ANSWERED, (f"user: {Q}", BAD, GOOD, "b")]


def test_open_webuis_database_gives_a_thumb_on_an_answer_that_was_retried(tmp_path):
    thinking = '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> Hm.\n</details>\n'
    nodes = {
        "q": ASKED[0] | {"parentId": None},
        "a": GRANITE[0] | {"parentId": "q", "annotation": {"rating": -1, "comment": "A rock."}},
        "b": {"role": "assistant", "content": thinking + GOOD, "parentId": "q"},
    }
    with closing(sqlite3.connect(tmp_path / "webui.db")) as database, database:
        database.execute("create table chat (id, user_id, chat)")
        chat = json.dumps({"history": {"currentId": "b", "messages": nodes}})
        database.executemany(
            "insert into chat values (?, ?, ?)", [("c", "ann", chat), ("d", "shared-c", chat)]
        )
    assert shown(tmp_path / "webui.db") == [*ANSWERED, (f"user: {Q}", BAD, "down", "A rock.")]


def test_a_langfuse_score_in_another_file_goes_to_the_answer_that_the_user_saw(tmp_path):
    def generation(n, asked, output):
        return {
            "id": f"g{n}",
            "trace_id": "t",
            "type": "GENERATION",
            "start_time": n,
            "input": asked,
            "output": output,
        }

    write(tmp_path / "traces.jsonl", [{"id": "t", "project_id": "p", "input": Q, "output": GOOD}])
    write(
        tmp_path / "observations.jsonl",
        [generation(1, ASKED, TIN[0]), generation(2, "Give a title.", "Metals")],
    )
    scores = (("user-feedback", 1), ("toxicity", 0))
    write(
        tmp_path / "scores.jsonl", ({"trace_id": "t", "name": name, "value": value} for name, value in scores)
    )
    assert shown(tmp_path) == [(f"user: {Q}", GOOD, "up"), ("user: Give a title.", "Metals")]


def test_requests_with_made_up_sessions_are_one_conversation_that_its_user_can_delete(store, strop, tmp_path):
    rows = [row | {"session_id": str(uuid.UUID(int=n))} for n, row in enumerate(logs.litellm(CHAT))]
    path = write(tmp_path / "log.jsonl", [*rows, {"call_type": "aembedding", "messages": ["tin"]}])
    assert preview([path], Layout()).holds.conversations == 1

    result = strop("import", path, "--json").json

    assert (result["holds"]["conversations"], count_conversations(store), result["rejected"]) == (1, 1, 1)
    assert [(each.user, each.output.text) for each in logged(store)] == [
        ("user of c1", GOOD),
        ("user of c1", BAD),
    ]


def test_only_what_a_person_typed_in_claude_code_is_the_users(tmp_path):
    def row(role, content, **more):
        return {"type": role, "sessionId": "s", "message": {"role": role, "content": content}} | more

    def queued(prompt, mode):
        return {
            "type": "attachment",
            "sessionId": "s",
            "attachment": {"type": "queued_command", "prompt": prompt, "commandMode": mode},
        }

    rows = [
        row("user", "<command-name>/clear</command-name>\n<command-args></command-args>"),
        row("user", "<local-command-stdout>Cleared</local-command-stdout>"),
        row("user", f"<system-reminder>Be good.</system-reminder>{Q}"),
        row("assistant", [{"type": "thinking", "thinking": "Hm."}]),
        row("assistant", [{"type": "text", "text": BAD}]),
        queued("A job ended.", "task-notification"),
        queued("No, a metal.", "prompt"),
        row("user", "<task-notification>Done.</task-notification>"),
        row("assistant", [{"type": "text", "text": GOOD}]),
        row("user", [{"type": "text", "text": "[Request interrupted by user]"}]),
        row("assistant", [{"type": "text", "text": "No response requested."}]),
    ]
    assert said(write(tmp_path / "s.jsonl", rows)) == [
        [f"user: {Q}", f"assistant: {BAD}", "user: No, a metal.", f"assistant: {GOOD}"]
    ]


def test_codex_keeps_exit_codes_and_does_not_take_its_context_for_the_user(tmp_path):
    items = [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
        for text in ("<environment_context>/garden</environment_context>", "List the seeds.")
    ]
    items += [
        {"type": "function_call", "name": "shell", "call_id": "c", "arguments": "{}"},
        {
            "type": "function_call_output",
            "call_id": "c",
            "output": '{"output": "gone", "metadata": {"exit_code": 2}}',
        },
    ]
    rows = [{"type": "response_item", "payload": item} for item in items]
    rows.append({"type": "event_msg", "payload": {"type": "user_message", "message": "List the seeds."}})
    (transcript,) = transcripts.read(write(tmp_path / "rollout.jsonl", rows))
    assert [turn.text for turn in transcript.turns if turn.role == "user"] == ["List the seeds."]
    assert transcript.calls[0].failed


def test_a_hermes_profile_keeps_compacted_turns_once_and_drops_rewound_ones(tmp_path):
    old = [("user", Q), ("assistant", BAD), ("user", "No, a metal."), ("assistant", GOOD)]
    live = [
        old[0],
        ("user", "[CONTEXT COMPACTION] They spoke of metals."),
        old[3],
        ("session_meta", None),
        ("user", "Thanks."),
    ]
    rows = [(*each, 0, 1) for each in old] + [(*each, 1, 0) for each in live] + [("user", "Rewound.", 0, 0)]
    (home := tmp_path / "profiles" / "work").mkdir(parents=True)
    with closing(sqlite3.connect(home / "state.db")) as database, database:
        database.execute("create table sessions as select 's' as id")
        database.execute(
            "create table messages (id integer primary key, session_id, role, content, active, compacted)"
        )
        database.executemany("insert into messages values (null, 's', ?, ?, ?, ?)", rows)
    assert said(tmp_path) == [[f"{role}: {text}" for role, text in [*old, ("user", "Thanks.")]]]


def test_a_folder_of_many_small_files_is_one_import_and_a_stranger_in_it_is_set_aside(store, strop, tmp_path):
    (folder := tmp_path / "export").mkdir()
    for n in range(30):
        write(
            folder / f"{n}.json",
            [{"prompt": f"Question {n}?", "output": GOOD, "thumb": "up", "rater": "ann"}],
        )
    (folder / "settings.json").write_text('{"theme": "dark"}')
    result = strop("import", folder, "--json").json
    assert (result["imported"], result["rejected"]) == (30, 1) and "settings.json" in result["reasons"][0]


def test_evolving_and_trying_take_their_requests_from_a_log(tmp_path):
    path = LOGS["Langfuse"].write(tmp_path, [CHAT])
    assert [case.prompt for case in golden(path, None)] == [Q, "No, a metal."]
    assert [asked.messages for asked in from_file(path)] == [CHAT.messages[:2], CHAT.messages[:4]]
