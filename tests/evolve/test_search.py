"""GEPA's real engine, on tasks whose scores are known."""

import json
from pathlib import Path

from strop.behaviour.runs import Run
from strop.evolve.evolution import optimise
from strop.evolve.search.constraints import Constraints
from strop.evolve.search.race import Search
from strop.evolve.search.rollouts import Metered, Rollouts
from strop.evolve.targets.reading import parse_target
from strop.llm.client import chat_model
from strop.scoring.scorer import EachAlone, Identity, Score
from strop.settings import Settings
from tests.evolve.scripts import case

TRAIN = [case(f"train {n}", "Task", "x") for n in range(6)]
VALIDATION = [case(f"validation {n}", "Task", "x") for n in range(20)]


def rewrite(text):
    return json.dumps({"text": text})


def searched(llm, score, **settings):
    """`score(text, case)` stands in for the task model. Returns the search, and each rollout made."""
    made = []

    def perform(parts, case):
        made.append((parts["text"], case.id))
        return Run(parts["text"], tokens=10)

    settings = Settings().changed(evolve={"similarity": 0, "patience": 4} | settings)
    constraints = Constraints(parse_target(Path("SKILL.md"), "Start."), settings, TRAIN, [])
    scorer = EachAlone(
        Identity("own", "known"), lambda case, run: Score(score(run.answer, case), feedback="Seen.")
    )
    rollouts = Rollouts(perform, scorer, 1)
    model = Metered(chat_model(llm.settings()))
    search = Search(constraints, VALIDATION, rollouts, model, Metered(model))
    optimise(search)
    return search, made


def test_refused_and_repeated_proposals_cost_no_rollouts_and_the_reason_goes_back(llm):
    replies = iter([rewrite("start"), rewrite("x" * 20_000), "<think>hmm", rewrite("The **Start**")])
    llm.script = lambda call: next(replies)
    search, made = searched(llm, lambda text, case: 0)
    assert search.dropped == {"near-duplicate": 2, "size": 1, "unfinished": 1}
    assert {text for text, _ in made} == {"Start."}
    assert len(made) == len(set(made)) <= 26
    assert "refused: text has 20,000 bytes" in llm.calls[2].last


def test_a_candidate_that_only_fits_the_training_examples_is_dropped_early(llm):
    llm.script = lambda call: rewrite("Overfit.")
    search, made = searched(llm, lambda text, case: (text == "Overfit.") == case.id.startswith("train"))
    assert search.leader() == {"text": "Start."}
    assert sum(text == "Overfit." and name.startswith("validation") for text, name in made) == 4


def test_gains_build_on_each_other_within_the_budget(llm):
    llm.script = lambda call: rewrite("Step " * len(llm.calls))
    search, made = searched(llm, lambda text, case: text.count("Step") / 100, calls=100)
    assert search.leader() == {"text": " ".join(["Step"] * len(llm.calls))}
    # Validating each in full would have left room for three.
    assert len(llm.calls) >= 5
    assert len(made) == search.calls <= 100


def test_a_budget_in_tokens_or_seconds_stops_the_search(llm):
    llm.script = lambda call: rewrite("Step " * len(llm.calls))
    for budget, reflections in [({"tokens": 250}, 1), ({"seconds": 1e-9}, 0)]:
        search, _ = searched(llm, lambda text, case: text.count("Step") / 100, **budget)
        assert search.reflector.calls == reflections


def test_an_answer_with_no_score_counts_neither_for_nor_against_a_text(llm):
    def score(text, case):
        if text == "Start.":
            return 0.8
        return None if int(case.id.split()[1]) % 3 == 0 else 0.9

    llm.script = lambda call: rewrite("Better.")
    search, _ = searched(llm, score)
    assert search.leader() == {"text": "Better."}
    assert search.total(search.leader(), VALIDATION) == 1.3


def test_a_text_that_passes_everything_is_never_rewritten(llm):
    search, _ = searched(llm, lambda text, case: 1)
    assert (search.leader(), llm.calls) == ({"text": "Start."}, [])


def test_most_proposals_add_a_rule_in_a_structure_and_every_third_is_a_rewrite(llm):
    llm.script = lambda call: json.dumps({"rule": f"Step {len(llm.calls)}."})
    search, _ = searched(llm, lambda text, case: text.count("Step") / 100, calls=80)
    asked = [call.body["response_format"]["json_schema"]["schema"]["required"] for call in llm.calls]
    assert asked[:3] == [["rule"], ["rule"], ["text"]]
    assert search.leader()["text"].startswith("Start.\n\nStep 1.\n\nStep 2.")
