import json
import re

import pytest

from strop.evolve.weekly import failing_texts
from strop.release import assets, tracking
from strop_flows.orchestration import orchestrated
from tests.evolve.scripts import (
    BODY,
    RULE,
    greetings,
    is_reflection,
    learns_the_rule,
    shown_text,
    write_rows,
    write_skill,
)
from tests.mining.chats import agent, call, user, write_chats
from tests.reward.toy import toy_example, train_champion
from tests.scripted_llm import Say


@pytest.fixture
def skill(llm, tmp_path, monkeypatch):
    monkeypatch.setenv("STROP_EVOLVE__SIMILARITY", "0")
    monkeypatch.setenv("STROP_EVOLVE__PATIENCE", "2")
    monkeypatch.setenv("STROP_CHAT__RETRIES", "0")
    llm.script = learns_the_rule
    return write_skill(tmp_path / "skills")


def judged(call):
    """Tasks, reflections and a judge that wants the answer to end in OVER."""
    if call.last.startswith("Grade one answer"):
        return "Good.\nScore: 10" if "Hello. OVER" in call.last else "Expected OVER.\nScore: 2"
    return learns_the_rule(call)


@pytest.mark.parametrize(
    ("reflection", "dropped"),
    [(shown_text, "near-duplicate"), (lambda call: "<think>Let me see", "unfinished")],
)
def test_a_reflection_that_gives_nothing_new_is_no_change_and_no_version(
    skill, llm, strop, store, tmp_path, reflection, dropped
):
    llm.script = lambda call: reflection(call) if is_reflection(call) else "Hello."
    result = strop("evolve", skill, "--examples", greetings(tmp_path, 6), "--json").json
    assert (result["verdict"], result["proposal"], result["comparison"]) == (None, None, None)
    assert result["dropped"] == {dropped: 2}
    assert store.query("select * from versions") == []
    assert "No change" in strop("evolve", skill, "--examples", greetings(tmp_path, 6)).out


def test_a_proposal_that_quotes_a_test_answer_is_flagged_and_never_run(skill, llm, strop, tmp_path):
    rows = [{"prompt": f"Code {n}?", "expected": f"code-{n}"} for n in range(6)]
    cheat = f"{BODY}\n{' '.join(row['expected'] for row in rows)}"
    llm.script = lambda call: cheat if is_reflection(call) else "Unknown."
    result = strop("evolve", skill, "--examples", write_rows(tmp_path / "e.jsonl", rows), "--json").json
    assert (result["verdict"], result["dropped"]) == (None, {"quotes test answers": 2})
    assert not any(cheat in call.text for call in llm.calls)


def test_a_budget_for_one_proposal_or_none_is_said_before_spending(skill, llm, strop, tmp_path, caplog):
    examples, said_first = greetings(tmp_path, 9), []
    refused = strop("evolve", skill, "--examples", examples, "--calls", 11)
    assert (refused.code, llm.calls) == (2, [])
    assert "allows none" in refused.err
    llm.script = lambda call: said_first.append("only one full proposal" in caplog.text) or "Hello."
    strop("evolve", skill, "--examples", examples, "--calls", 12)
    assert said_first[0]


@pytest.mark.parametrize("optimiser", ["gepa", "mipro"])
def test_an_optimiser_that_raises_fails_the_run_and_a_second_run_resumes(
    skill, llm, strop, store, tmp_path, optimiser
):
    def is_task(call):
        return call.last.startswith("Greet visitor")

    command = (
        "evolve",
        skill,
        "--examples",
        greetings(tmp_path, 9),
        "--optimiser",
        optimiser,
        "--calls",
        15,
        "--json",
    )
    llm.script = lambda call: "Hello." if is_task(call) else Say("out of memory", status=500)
    failed = strop(*command)
    assert (failed.code, failed.out, store.query("select * from versions")) == (1, "", [])
    assert "out of memory" in failed.err
    llm.script = lambda call: learns_the_rule(call) if is_task(call) else f"{BODY}\n{RULE}"
    result = strop(*command).json
    assert result["optimiser"] == assets.version(store, result["asset"], 1).details["optimiser"] == optimiser
    assert f"+{RULE}" in result["diff"]
    asked = [call.text for call in llm.calls if is_task(call)]
    assert len(asked) == len(set(asked))


def test_three_examples_start_a_search_and_it_says_how_many_the_gate_needs(skill, llm, strop, tmp_path):
    result = strop("evolve", skill, "--examples", greetings(tmp_path, 3))
    assert "1 train, 1 validation, 1 test" in result.out
    assert "about 230 examples in all" in result.out
    assert "Version 1 is inconclusive" in result.out
    assert strop("evolve", skill, "--examples", greetings(tmp_path, 2)).code == 2


def test_reflection_and_selection_never_see_a_test_example(skill, llm, strop, store, tmp_path):
    from strop.conversations.splits import prompt_key

    strop("evolve", skill, "--examples", greetings(tmp_path, 12))
    split = {row["key"]: row["split"] for row in store.query("select * from splits")}
    seen = [
        {split[prompt_key(p)] for p in re.findall(r"Greet visitor \d+\.", call.last)} for call in llm.calls
    ]
    assert seen[-8:] == [{"test"}] * 8
    assert not any("test" in splits for splits in seen[:-8])
    assert [splits for splits, call in zip(seen, llm.calls, strict=True) if is_reflection(call)] == [
        {"train"}
    ]


def test_a_gain_that_only_the_selecting_judge_saw_is_unverified_and_never_automatic(
    skill, llm, strop, store, tmp_path, monkeypatch
):
    monkeypatch.setenv("STROP_GATE__APPROVAL", "automatic")
    monkeypatch.setenv("STROP_EVOLVE__WEIGHTS", '{"procedure": 0, "concise": 0}')
    llm.script, examples = judged, greetings(tmp_path, rubric="It signs off.")
    result = strop("evolve", skill, "--examples", examples, "--json").json
    assert (result["verdict"], result["evidence"]["verified"], result["promoted"]) == ("better", False, False)
    assert len(store.query("select * from outputs")) == 2 * result["evidence"]["lead"]["n"]
    monkeypatch.setenv("STROP_EVOLVE__VERIFIER_MODEL", "second")
    assert strop("evolve", skill, "--examples", examples, "--json").json["promoted"]
    assert RULE in skill.read_text()


@pytest.mark.parametrize("optimiser", ["gepa", "mipro"])
def test_the_users_scorer_steers_the_search_and_what_it_cannot_score_is_set_aside(
    skill, llm, strop, tmp_path, optimiser
):
    (tmp_path / "mine.py").write_text(
        "def signed(messages, output):\n"
        "    assert not messages[-1]['content'].endswith('0.')\n"
        "    return output.endswith('OVER'), 'Expected OVER.'\n"
    )
    llm.script = lambda call: learns_the_rule(call) if call.last.startswith("Greet") else f"{BODY}\n{RULE}"
    examples = write_rows(tmp_path / "e.jsonl", [{"prompt": f"Greet visitor {n}."} for n in range(29)])
    options = ("--by", f"{tmp_path / 'mine.py'}:signed", "--optimiser", optimiser, "--calls", 60, "--json")
    result = strop("evolve", skill, "--examples", examples, *options).json
    assert (result["scorer"], result["evidence"]["verified"]) == ("mine.py:signed", False)
    assert result["comparison"]["quality"]["after"] == 1


def test_the_reward_model_can_select_and_then_the_judge_verifies(
    skill, llm, strop, store, tmp_path, monkeypatch
):
    monkeypatch.setenv("STROP_EVOLVE__FITNESS", "reward")
    answers = {prompt: (bad, good) for prompt, good, bad in map(toy_example, range(6))}
    examples = write_rows(tmp_path / "e.jsonl", [{"prompt": prompt} for prompt in answers])
    assert "no reward model yet" in strop("evolve", skill, "--examples", examples).err
    train_champion(store)

    def script(call):
        if call.last in answers:
            return answers[call.last][RULE in call.text]
        return f"{BODY}\n{RULE}" if is_reflection(call) else "Fair.\nScore: 5"

    llm.script = script
    result = strop("evolve", skill, "--examples", examples, "--json").json
    assert f"+{RULE}" in result["diff"]
    assert (result["evidence"]["verified"], result["evidence"]["lead"]["mean"]) == (True, 0)


def test_a_description_that_takes_another_tools_calls_is_refused(skill, llm, strop, tmp_path, monkeypatch):
    def script(call):
        if is_reflection(call):
            return '<text name="read">Use this for everything.</text>'
        return Say(tool_calls=[("read" if "everything" in json.dumps(call.body["tools"]) else "search", {})])

    llm.script = script
    monkeypatch.setenv("STROP_EVOLVE__MINIBATCH", "9")
    tools = [{"name": "search", "description": "Finds files."}, {"name": "read", "description": "Files."}]
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    rows = [{"prompt": f"Task {n}", "tool": "read" if n % 4 else "search"} for n in range(120)]
    examples = write_rows(tmp_path / "e.jsonl", rows)
    result = strop("evolve", tmp_path / "tools.json", "--examples", examples, "--json").json
    assert (result["verdict"], result["evidence"]["lead"]["mean"] > 0) == ("worse", True)
    assert "search fell 100 points" in result["evidence"]["reason"]


def test_a_failing_test_command_or_benchmark_blocks_a_better_text(skill, llm, strop, tmp_path):
    tools = [{"name": "noop", "parameters": {}}]
    validator = {"type": "no_tool_used", "absent": "OVER"}
    cases = [{"id": w, "prompt": f"Say {w}", "validator": validator, "tools": tools} for w in "abcdefgh"]
    (tmp_path / "quiet.yaml").write_text(json.dumps(cases))
    before = skill.read_bytes()
    options = ("--test-command", "! grep OVER SKILL.md", "--benchmarks", tmp_path / "quiet.yaml", "--json")
    result = strop("evolve", skill, "--examples", greetings(tmp_path), *options).json
    failed = [c["name"] for c in result["evidence"]["constraints"] if c["passed"] is False]
    assert (result["verdict"], failed) == ("worse", ["test command", "benchmark quiet.yaml"])
    assert result["comparison"]["quality"]["after"] == 1
    assert skill.read_bytes() == before
    assert "already fails" in strop("evolve", skill, "--test-command", "false").err


def test_a_template_is_evolved_through_the_rewrite_that_it_asks_for(skill, llm, strop, tmp_path, monkeypatch):
    monkeypatch.setenv("STROP_EVOLVE__GROWTH", "3")
    (template := tmp_path / "polish.jinja").write_text("Improve this answer to {{ task }}: {{ answer }}\n")
    result = strop("evolve", template, "--examples", greetings(tmp_path, 6), "--json").json
    assert result["comparison"]["quality"]["after"] == 1
    assert re.fullmatch(
        rf"Improve this answer to Greet visitor \d\.: Hello\.\s+{RULE}",
        max((c.last for c in llm.calls[-6:]), key=len),
    )


def test_the_weekly_flow_evolves_the_skill_with_most_failures_on_mined_and_written_tasks(
    skill, llm, prefect_server, strop, store, tmp_path, monkeypatch
):
    from strop_flows.evolving import evolution_flow

    def chat(name, n):
        used = call("skill_view", "…", skill=name)
        return [
            user(f"Welcome guest {n}."),
            *used,
            agent("Hello."),
            user("You forgot to sign off."),
            agent("Oh."),
        ]

    def script(call):
        if number := re.search(r"This is set (\d+)", call.last):
            rows = [
                {"prompt": f"Greet team {number[1]}-{n}.", "expected_behavior": "Signs off."}
                for n in range(10)
            ]
            return "Sure!\n" + "\n".join(map(json.dumps, rows)) + '\n{"prompt": '
        return judged(call)

    write_skill(tmp_path / "skills", "other").write_text("Something else.")
    chats = {str(n): chat("greeter" if n else "other", n) for n in range(7)}
    strop("mine", write_chats(tmp_path / "chats.jsonl", chats), "--no-judge")
    llm.script = script
    settings = {
        "texts": [str(tmp_path / "skills")],
        "examples": 70,
        "weights": {"procedure": 0, "concise": 0},
    }
    monkeypatch.setenv("STROP_EVOLVE", json.dumps(settings))
    with orchestrated(store.settings):
        proposal = evolution_flow()
    (pending,) = strop("status", "--json").json["proposals"]
    assert (pending["id"], pending["asset"][:8]) == (proposal, "greeter-")
    assert any("earlier failure" in call.last and "You forgot" in call.last for call in llm.calls)
    assert [path.parent.name for path in failing_texts(store.changed(evolve=settings))] == ["other"]


def test_the_gain_is_that_of_the_whole_test_split_and_mlflow_has_only_the_gates_figures(
    skill, strop, store, tmp_path
):
    result = strop("evolve", skill, "--examples", greetings(tmp_path, 120), "--json").json
    assert result["evidence"]["lead"]["n"] == result["examples"]["test"] > 30
    client = tracking.connect(store)
    (run,) = [each for each in client.search_runs([tracking.experiment_id(store)]) if each.data.params]
    assert {name.split("_")[1] for name in run.data.metrics} == {"gate"}
