"""Pairs of answers that a comparison offers for a blind review, and how people voted on them."""

from collections.abc import Sequence

from strop.conversations import Output, Prompt, Record, save
from strop.store import Store


def offer(store: Store, pairs: Sequence[tuple[Prompt, Output, Output]]) -> None:
    """Store them without labels. The Compare page shows the latest offered pairs before any others."""
    save(store, [Record(prompt, (first, second)) for prompt, first, second in pairs])
    ids = [sorted(_ids(store, *pair)) for pair in pairs]
    store.query(
        """insert into offers select distinct a.id, b.id from unnest(%s::int8[], %s::int8[]) as given (one, other)
           join outputs a on a.id = one join outputs b on b.id = other
           on conflict (output_a, output_b) do update set offered_at = now()""",
        [[a for a, _ in ids], [b for _, b in ids]],
    )


def wins(store: Store, pairs: Sequence[tuple[Prompt, Output, Output]]) -> dict[int, float]:
    """By each pair's position: 1 if its first answer won, 0.5 for a tie, or 0. The earliest vote comes first."""
    ids = [_ids(store, *pair) for pair in pairs]
    rows = store.query(
        """select position - 1 as position,
                  avg(case when vote = 'tie' then 0.5 else ((vote = 'a') = (output_a = one))::int end) as won
           from unnest(%s::int8[], %s::int8[]) with ordinality as given (one, other, position)
           join ballots on output_a in (one, other) and output_b in (one, other) and vote <> 'skip'
           group by position order by min(ballots.id)""",
        [[a for a, _ in ids], [b for _, b in ids]],
    )
    return {row["position"]: float(row["won"]) for row in rows}


def _ids(store: Store, prompt: Prompt, first: Output, second: Output) -> tuple[int, int]:
    prompt_id = prompt.id(store.goal_id)
    return first.id(prompt_id), second.id(prompt_id)
