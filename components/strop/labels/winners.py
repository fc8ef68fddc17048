"""The outputs that labels prefer, and the best of them for prompts like a given one."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd
from pgvector import HalfVector

from strop.conversations.records import Prompt
from strop.conversations.splits import prompt_key
from strop.labels.extraction import extract
from strop.reward.features.embedding import Embedder
from strop.sharpen.templates import Example
from strop.store import Store, key


@dataclass(frozen=True)
class Winner:
    prompt: Prompt
    split: str
    text: str
    origin: str
    review: str


def winners(store: Store) -> list[Winner]:
    """Each prompt's most preferred output, if it won more often than not; the clearest first."""
    labels = extract(store)
    seconds = labels[labels["second"] != 0]
    votes = pd.concat([labels, seconds.assign(first=seconds["second"], target=1 - seconds["target"])])
    tallies = votes.groupby(["prompt_id", "first"], as_index=False).agg(
        share=("target", "mean"), count=("target", "size"), origin=("origin", "max")
    )
    ranked = tallies[tallies["share"] > 0.5].sort_values(["share", "count", "first"], ascending=False)
    best = ranked.drop_duplicates("prompt_id")
    rows = store.query(
        """select p.text as prompt, p.messages, p.agent, p.split, o.text, r.text as review
           from unnest(%s::bigint[]) with ordinality as wanted (id, place) join outputs o using (id)
           join prompts p on p.id = o.prompt_id left join reviews r on r.output_id = o.id order by place""",
        [best["first"].tolist()],
    )
    return [
        Winner(
            Prompt(row["prompt"], row["messages"], agent=row["agent"]),
            row["split"],
            row["text"],
            tally.origin,
            row["review"] or f"Preferred in {tally.share:.0%} of {tally.count} labels by {tally.origin}.",
        )
        for row, tally in zip(rows, best.itertuples(), strict=True)
    ]


def similar_answers(store: Store, count: int) -> Callable[[Prompt], list[Example]]:
    """A search of the training split's winners, by the likeness of their prompts."""
    known = {key(w.prompt.text): w for w in winners(store) if w.split == "train"} if count else {}
    if not known:
        return lambda prompt: []
    embedder = Embedder(store.settings.features.embedding)
    embedder.embed([winner.prompt.text for winner in known.values()], store)
    model = key(embedder.cached_identity(store))

    def search(prompt: Prompt) -> list[Example]:
        vector = HalfVector(embedder.embed([prompt.text])[0]).to_text()
        nearest = store.query(
            "select key from features where key = any(%s) and model = %s order by vector <=> %s::halfvec limit %s",
            [list(known), model, vector, count + 1],
        )
        others = [
            w
            for row in nearest
            if prompt_key((w := known[row["key"]]).prompt.text) != prompt_key(prompt.text)
        ]
        return [Example(w.prompt.text, w.text, w.review) for w in others[:count]]

    return search
