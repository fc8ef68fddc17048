from dataclasses import replace
from itertools import count

import pytest

from strop.conversations.records import Prompt
from strop.errors import ServiceError
from strop.llm.chat import Cancelled
from strop.scoring.checks import parse_checks
from strop.sharpen.policy import Policy, Step, Stopping
from strop.sharpen.sharpening import sharpen
from strop.sharpen.tasks import Task
from tests.scripted_llm import Say

PROMPT = Prompt("Say something.")
ECHO = (Step("echo", "{{ answer }}"),)
UNTIL_GOOD = Stopping(weights=(-1, 0, 0, 0, 0), threshold=-0.5, reward_version=1)


def in_turn(*replies):
    remaining = iter(replies)
    return lambda call: next(remaining)


def test_best_of_n_gives_the_highest_scored_sample_and_counts_every_token(llm, models):
    numbers = count()
    llm.script = lambda call: ["poor", "good good", "good"][next(numbers)]
    result = sharpen(PROMPT, Policy(samples=4), models, output="plain")
    assert (result.output, result.improved, result.tokens) == ("good good", True, 3 * 2 + 4)


def test_the_original_stays_when_the_lead_is_within_the_uncertainty(llm, models):
    llm.script = lambda call: "maybe"
    result = sharpen(PROMPT, Policy(samples=2), models, output="plain")
    assert (result.output, result.improved, result.candidates[1].score) == ("plain", False, 0.5)
    assert "led only by 0.50 on reward, with an uncertainty of 2.12" in result.reason


def test_rewriting_repeats_from_the_best_until_there_is_no_gain(llm, models):
    llm.script = in_turn("<answer>good</answer>", "<answer>good good</answer>", "<answer>worse</answer>")
    result = sharpen(PROMPT, Policy(steps=ECHO, rounds=9), models, output="plain")
    assert [call.last.splitlines()[0] for call in llm.calls] == ["plain", "good", "good good"]
    assert (result.output, result.winner.source) == ("good good", "echo")


def test_no_call_starts_once_the_budget_is_spent(llm, models):
    llm.script = lambda call: f"{call.last.splitlines()[0]} good"
    assert (
        sharpen(PROMPT, Policy(steps=ECHO, rounds=9, token_budget=50), models, output="a").output
        == "a good good"
    )


@pytest.mark.parametrize(
    "said",
    [
        "Critique: good good.\n<answer>poor</answer>\nScore: good",
        Say("<answer>good good", finish="length"),
        Say("<think>good good", finish="length"),
        "good good</think>poor",
        Say("good", prompt_tokens=1),
    ],
)
def test_g1_g2_g4_critique_reasoning_and_cut_texts_win_nothing(llm, models, said):
    llm.script = lambda call: said
    assert not sharpen(PROMPT, Policy(steps=ECHO), models, output="plain " * 600).improved


def test_a_cut_first_answer_loses_to_any_whole_one(llm, models):
    llm.script = in_turn(Say("good good", finish="length"), "poor")
    result = sharpen(PROMPT, Policy(samples=2, stopping=UNTIL_GOOD), models)
    assert (result.output, result.candidates[0].score) == ("poor", None)


def test_the_stopping_rule_ends_sampling_only_for_the_reward_model_it_was_fitted_to(llm, models):
    llm.script = in_turn("poor", "good", *["poor"] * 8)
    assert len(sharpen(PROMPT, Policy(samples=8, stopping=UNTIL_GOOD), models).candidates) == 2
    stale = sharpen(PROMPT, Policy(samples=8, stopping=replace(UNTIL_GOOD, reward_version=7)), models)
    assert (len(stale.candidates), "strop tune" in stale.reason) == (8, True)


def test_checks_select_and_stop_at_the_first_pass(llm, models):
    llm.script = in_turn("good good good", "two words")
    result = sharpen(Task(PROMPT, parse_checks(["max_words=2"], "")), Policy(samples=8, steps=ECHO), models)
    assert (result.output, result.selector, len(llm.calls)) == ("two words", "checks", 2)


def test_log_probability_selects(llm, models):
    llm.script = in_turn(Say("good", logprob=-2), Say("sure", logprob=-0.1), Say("odd", logprob=-3))
    assert sharpen(PROMPT, Policy("logprob", 3), models).output == "sure"


def test_with_no_champion_it_says_so_and_selects_by_agreement(llm, models):
    llm.script = in_turn("It is 42", "So 42", "It is 17")
    result = sharpen(PROMPT, Policy("reward", 4), replace(models, reward=None), output="Surely 9")
    assert result.output == "It is 42"
    assert "no reward model in use, so agreement chose" in result.reason


def test_a_served_policy_never_swaps_its_selector(llm, models):
    with pytest.raises(ServiceError, match="none is in use"):
        sharpen(PROMPT, Policy("reward", 4), replace(models, reward=None, live=True), output="plain")


def test_the_judge_selects_with_a_model_for_each_template(llm, models):
    def script(call):
        if call.last.startswith("Grade one answer"):
            return "Clear.\nScore: 9" if "by big" in call.last else "Score: 3"
        return f"by {call.body['model']}"

    llm.script = script
    result = sharpen(
        PROMPT, Policy("judge", steps=(*ECHO, replace(ECHO[0], model="big"))), models, output="plain"
    )
    assert (result.output, result.winner.model, result.winner.review) == ("by big", "big", "Clear.")
    assert result.tokens == sum(len(call.text.split()) + len(script(call).split()) for call in llm.calls)


def test_a_conversation_is_sampled_whole_and_never_with_the_same_seeds_twice(llm, models):
    chat = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi"}]
    for _ in range(2):
        sharpen(Prompt.of(chat), Policy(samples=2), replace(models, live=True), output="plain")
    assert [call.messages for call in llm.calls] == [chat, chat]
    assert llm.calls[0].seed != llm.calls[1].seed


def test_when_serving_time_runs_out_the_best_so_far_is_returned(llm, models):
    llm.script = lambda call: Say("good", seconds=60)
    result = sharpen(PROMPT, Policy(samples=2, seconds=0.2), replace(models, live=True), output="plain")
    assert (result.output, result.candidates[-1].failure) == ("plain", "The policy's time ran out.")


def test_cancelling_stops_the_sharpening(llm, models):
    llm.script = lambda call: Say("good", seconds=60)
    with pytest.raises(Cancelled):
        sharpen(PROMPT, Policy(samples=3), models, cancelled=lambda: bool(llm.calls))
