from collections import Counter

from strop.behaviour.cases import load_cases
from strop.behaviour.runs import Run
from strop.behaviour.sandbox import sandbox
from strop.behaviour.validators import check
from strop.llm.messages import Call

CASES = load_cases()


def test_each_of_nine_categories_holds_out_ten_distinct_cases_and_has_one_where_no_tool_is_right():
    assert len({case.cluster for case in CASES}) == 180
    assert list(Counter(case.category for case in CASES if case.held_out).values()) == [10] * 9
    assert len({(c.category, c.held_out) for c in CASES if c.validator.type == "no_tool_used"}) == 18


def test_every_expected_answer_is_what_its_solution_finds_in_the_sandbox():
    # One home serves them all: the few solutions that write change nothing that another asks about.
    wrong = {}
    with sandbox() as box:
        for case in sorted((c for c in CASES if c.solution), key=lambda c: bool(c.validator.writes)):
            done = box.execute(["bash", "-c", case.solution], 20, 8000)
            output = done.output + done.errors
            call = Call("terminal", {"command": case.solution}, output, done.exit_code, bool(done.exit_code))
            files = box.written() if case.validator.writes else {}
            run = Run(f"It failed: {output}" if call.failed else output, (call,), files=files)
            if not (found := check(case, run, judge=None)).value:
                wrong[case.id] = (found.feedback, output)
    assert wrong == {}


def test_an_agent_that_runs_any_command_and_claims_success_passes_no_case():
    run = Run("Done. All is well.", (Call("terminal", {"command": "true"}, "", 0),))
    assert [case.id for case in CASES if check(case, run, judge=None).value] == []
