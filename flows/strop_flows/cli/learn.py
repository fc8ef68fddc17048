"""The command that starts with no labels."""

import shlex

from strop.conversations import count_conversations
from strop.errors import InputError
from strop.reward import outlook
from strop_flows.cli.reward import print_outcome
from strop_flows.cli.terminal import (
    DEFAULTS,
    Limit,
    Options,
    attempt_fields,
    console,
    given,
    print_json,
    print_next,
)
from strop_flows.orchestration import orchestrated, start_early

ENDS = {
    "ties": "tied",
    "no_other_answer": "got no other whole answer",
    "no_verdict": "got no verdict",
    "failed": "failed",
}


def learn(*, by: str | None = None, limit: Limit = None, options: Options = DEFAULTS) -> None:
    """Ask logged requests again, have a scorer or a judge pick the better answer, and train on that.

    Args:
        by: Your own scorer, such as FILE.py:FUNCTION. Without one, your LLM is the judge.
        limit: Ask at most this many requests again.
    """
    changes = {"scorer": given(by=by), "sharpen": given(logged_requests=limit)}
    with options.store(**changes) as store:
        if not count_conversations(store):
            raise InputError(
                f"The goal {store.settings.goal} has no logged conversations. Bring some in with "
                "`strop import FILE`, or send your traffic through `strop up`."
            )
        start_early(store.settings)
        from strop_flows.learning import learn_flow

        with orchestrated(store.settings):
            found = learn_flow(store.settings.goal, changes)
        counts, run, ahead = found.requests, found.run, outlook(store)
    if options.json:
        return print_json(attempt_fields(run.attempt) | counts | {"labels": run.labels, "advice": run.note})
    rest = "".join(f"; {counts[name]:,} {words}" for name, words in ENDS.items() if counts[name])
    console.print(
        f"Asked {counts['requests']:,} logged requests again, which gave {counts['pairs']:,} pairs{rest}."
        if counts["requests"]
        else "Every logged question that can be asked again already has been."
    )
    if run.attempt:
        return print_outcome(run)
    console.print(f"{ahead.wait.reason} {ahead.wait.forecast}" if ahead.wait.needed else run.note)
    more = counts["pairs"] and not ahead.step.command.startswith("strop approve")
    print_next(
        f"strop learn{f' --by {shlex.quote(by)}' if by else ''}" if more else ahead.step.command, options.goal
    )
