from dataclasses import replace

import pytest

from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.errors import InputError
from strop.labels import preferred_outputs
from strop.release import assets, texts, tracking
from strop.scoring.checks import parse_checks
from strop.settings.chat import LOCAL_MODEL
from strop.settings.sharpen import SharpenSettings
from strop.sharpen.candidates import Candidate
from strop.sharpen.models import Models
from strop.sharpen.policy import Policy, champion_policy
from strop.sharpen.selection import Selector
from strop.sharpen.tasks import Task, save_tasks, stored_tasks
from strop.sharpen.tune import evaluation, fewshot, tuning
from strop.sharpen.tune.exam import held_out_exam, record_replies
from strop.sharpen.tune.leaderboard import stored_standings
from strop.sharpen.tune.stopping import Pool, fit_sampling, trace_paths, useful_samples
from strop.store import key
from tests.scripted_llm import Say

SMALL = {"held_out": 24, "most_samples": 6, "tune_templates": [], "trace": False}


def add_prompts(store, checks=("includes=good",)):
    save_tasks(store, [Task(Prompt(f"Task {i}"), parse_checks(checks, "")) for i in range(170)])
    return store.changed(sharpen=SMALL)


def sometimes_good(call):
    """The first sample is always poor, and later ones are good half the time."""
    return "good" if call.seed and key(call.last, call.seed) % 2 else "poor"


def pools(models, *texts):
    selector = Selector(models.scorer("reward"), Task(Prompt("Task")))
    return [Pool(selector, [Candidate(t, tokens=10) for t in texts], [t == "good" for t in texts])] * 20


def test_sampling_stops_at_a_good_answer_and_gives_up_at_most_a_fiftieth_of_the_gain(models):
    paths = trace_paths(pools(models, *["good", "poor"] * 4))
    sampling = fit_sampling(paths, SharpenSettings(waves=7), 1)
    truth, tokens = paths.outcome(*sampling)
    assert (truth.mean() >= 0.99, sampling.wave) == (True, 1)
    assert tokens.mean() < 20


def test_by_default_a_request_waits_for_one_wave_of_samples_at_most(models):
    paths = trace_paths(pools(models, *["good"] * 5, *["poor"] * 3))
    sampling = fit_sampling(paths, SharpenSettings(), 1)
    assert (paths.drawn(*sampling) > 1 + sampling.wave).mean() < 0.05
    assert (paths.drawn(*sampling) == 1).mean() > 0.5
    assert paths.outcome(*sampling)[0].mean() > 0.97


def test_most_requests_go_out_at_once_if_that_costs_little_of_the_gain(models):
    (pool, *_) = pools(models, *["good good"] * 3, *["good"] * 3, *["poor"] * 2)
    paths = trace_paths([replace(pool, truth=[1] * 3 + [0.9] * 3 + [0] * 2)] * 20)
    at_once = [
        (paths.drawn(*fit_sampling(paths, SharpenSettings(token_share=1, waves=waves), 1)) == 1).mean()
        for waves in (1, 7)
    ]
    assert at_once[0] > 0.55 > at_once[1]


def test_it_finds_the_n_past_which_the_true_score_falls(models):
    fooled = trace_paths(pools(models, *["good"] * 3, *["poor"] * 4, "good good, but wrong"))
    assert useful_samples(fooled) in (2, 3)
    assert fooled.truth[..., -1].max() == 0


def test_tune_keeps_the_template_and_model_that_pay_and_sees_no_test_prompt(llm, store, reward):
    def script(call):
        return "good" if "harshest" in call.last and call.body["model"] == "big" else "poor"

    llm.script = script
    store = add_prompts(store).changed(
        sharpen={
            "held_out": 12,
            "most_samples": 2,
            "tune_templates": ["critic", "devil"],
            "tune_models": ["big"],
        }
    )
    tuned = tuning.learn_policy(store, Models(store.settings, reward, store))
    assert tuned.policy.describe() == "1 sample, then devil@big"
    assert [(s.strategy, s.model) for s in tuned.standings if s.gain.low > 0] == [("devil", "big")]
    asked = {line for call in llm.calls for line in call.last.splitlines()}
    assert not asked & {task.prompt.text for task in stored_tasks(store, "test")}


def test_a_tuned_policy_passes_the_gate_is_evaluated_and_is_used(
    llm, store, strop, prefect_server, reward, monkeypatch
):
    monkeypatch.setattr("strop.sharpen.models.champion_model", lambda store: reward)
    monkeypatch.setenv("STROP_SHARPEN", '{"held_out": 20, "most_samples": 6, "token_share": 0.5, "waves": 5}')
    llm.script = sometimes_good
    add_prompts(store)
    tuned = strop("tune", "--template", "none", "--json").json
    assert (tuned["verdict"], tuned["evidence"]["verified"]) == ("better", True)
    assert champion_policy(store) is None
    strop("approve", tuned["proposal"])
    assert champion_policy(store).stopping.reward_version == 1
    logged = tracking.connect(store).list_artifacts(assets.champion(store, "policy").run_id)
    assert {"leaderboard.md", "quality_against_tokens.png"} <= {file.path for file in logged}

    assert "Graded by the prompts' checks" in strop("tune", "--evaluate").out
    one, equal, sweep, policy = stored_standings(store, "evaluation")
    assert (one.gain.mean, sweep.gain.mean) == (0, 0)
    assert policy.gain.mean > equal.gain.mean > 0
    assert equal.tokens == pytest.approx(policy.tokens)
    texts = [candidate["text"] for candidate in strop("sharpen", "New task", "--json").json["candidates"]]
    assert texts == ["poor"] * (len(texts) - 1) + ["good"]


@pytest.mark.parametrize(
    ("checks", "seconds", "outcome", "reason"),
    [((), 30, "better", "(unverified)"), (["includes=good"], 0.001, "worse", "latency")],
)
def test_a_self_graded_or_slow_policy_is_not_promoted(llm, store, reward, checks, seconds, outcome, reason):
    llm.script = lambda call: Say("good " * 9 if call.seed else "poor", seconds=0.01)
    store = add_prompts(store, checks).changed(
        gate={"approval": "automatic"}, serve={"sharpen_seconds": seconds}
    )
    models = Models(store.settings, reward, store)
    with tracking.run(store, "tune") as run_id:
        attempt = tuning.gate_policy(store, models, Policy("reward", 2), run_id)
    assert (attempt.verdict.outcome, attempt.promoted) == (outcome, False)
    assert reason in attempt.verdict.reason
    assert len(store.query("select id from outputs")) == (0 if checks else 2 * attempt.verdict.lead.n)


def test_a_judge_that_taught_the_reward_model_verifies_nothing(llm, store, reward):
    store = add_prompts(store, ()).changed(chat={"judge_model": "big"})
    models = Models(store.settings, reward, store)
    assert held_out_exam(store, models, "test").verified
    save(store, [Record(Prompt("Task 0"), (Output("a"), Output("b")), "a", "judge")])
    assert not held_out_exam(store, models, "test").verified


def test_a_reward_model_that_sharpens_worse_fails_its_gate(llm, store, reward):
    class Contrary(type(reward)):
        def in_set(self, outputs, alone):
            return replace(alone, members=-alone.members)

    llm.script = sometimes_good
    assert evaluation.reward_check(store, reward, None) == ((), {})
    store = add_prompts(store)
    assert evaluation.reward_check(
        store.changed(chat={"backend": "local", "model": LOCAL_MODEL}), reward, None
    ) == ((), {})
    assert not llm.calls
    assert [c.passed for c in evaluation.reward_check(store, Contrary(), reward)[0]] == [False]
    assert [c.passed for c in evaluation.reward_check(store, reward, Contrary())[0]] == [True]


def test_examples_from_training_winners_become_a_text_that_faces_the_gate(llm, store):
    def script(call):
        if "<task>" in call.text:
            return "<answer>good, by the model</answer>"
        return "good" if "Answer: good" in call.text else "poor"

    llm.script = script
    store = add_prompts(store)
    save(
        store,
        [Record(t.prompt, (Output("good, by a person"), Output("poor")), "a") for t in stored_tasks(store)],
    )
    with tracking.run(store, "tune") as run_id:
        attempt = fewshot.tune_prompt(store, Models.of(store), run_id)
    text = texts.version_text(store, assets.version(store, "examples", attempt.version))
    assert attempt.verdict.outcome == "better"
    assert (text.count("by the model"), text.count("by a person")) == (2, 2)
    shown = {line.removeprefix("Task: ") for line in text.splitlines() if line.startswith("Task: ")}
    assert shown <= {task.prompt.text for task in stored_tasks(store, "train")}


def test_examples_never_quote_a_caller(llm, store, strop, tmp_path):
    rows = [f"Where is order {n} of Ann?,At 4 Mill Lane.,up,ann-{n}" for n in range(20)]
    (tmp_path / "log.csv").write_text("\n".join(["prompt,output,thumb,user_id", *rows]))
    strop("import", tmp_path / "log.csv")
    assert any(winner.split == "train" for winner in preferred_outputs(store))
    store = add_prompts(store)
    with pytest.raises(InputError, match="never quoted"):
        fewshot.tune_prompt(store, Models.of(store), "")


def test_what_a_clusters_worker_generates_is_replayed_by_the_evaluation(llm, store):
    store = add_prompts(store)
    exam, policy = held_out_exam(store, Models.of(store), "test"), Policy(samples=2)
    record_replies(policy, store, exam.tasks)
    assert len(llm.calls) == 2 * 24
    exam.play(policy)
    assert len(llm.calls) == 2 * 24
