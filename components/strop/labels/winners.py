"""The outputs that labels prefer."""

from dataclasses import dataclass

import pandas as pd

from strop.conversations import Prompt, stored_prompt
from strop.labels.extraction import extract
from strop.store import Store


@dataclass(frozen=True)
class Winner:
    prompt: Prompt
    split: str
    text: str
    origin: str
    review: str
    callers: bool
    """Whether the prompt is something that a caller said, and not a row of the owner's."""


def preferred_outputs(store: Store) -> list[Winner]:
    """Each prompt's most preferred output, if it won more often than not; the clearest first."""
    labels = extract(store)
    votes = pd.concat([labels, labels.pairs().flipped()])
    tallies = votes.groupby(["prompt_id", "first"], as_index=False).agg(
        share=("target", "mean"), count=("target", "size"), origin=("origin", "max")
    )
    ranked = tallies[tallies["share"] > 0.5].sort_values(["share", "count", "first"], ascending=False)
    best = ranked.drop_duplicates("prompt_id")
    rows = store.query(
        """select p.text as prompt, p.messages, p.agent, p.conversation_id, p.end_user, p.split,
                  o.text, r.text as review,
                  p.conversation_id is not null or p.logged or coalesce(p.end_user, '') <> '' as callers
           from unnest(%s::bigint[]) with ordinality as wanted (id, place) join outputs o using (id)
           join prompts p on p.id = o.prompt_id left join reviews r on r.output_id = o.id order by place""",
        [best["first"].tolist()],
    )
    return [
        Winner(
            stored_prompt(row | {"text": row["prompt"]}),
            row["split"],
            row["text"],
            tally.origin,
            row["review"] or f"Preferred in {tally.share:.0%} of {tally.count} labels by {tally.origin}.",
            row["callers"],
        )
        for row, tally in zip(rows, best.itertuples(), strict=True)
    ]
