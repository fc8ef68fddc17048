"""Whether a reward model prefers liked answers to spoiled copies of them."""

from collections.abc import Sequence

from strop.conversations import examples
from strop.labels import Labels
from strop.release import Constraint, estimate
from strop.reward.features import Example
from strop.reward.model import RewardModel
from strop.reward.train import spoiling
from strop.reward.train.corpus import copies_of, liked
from strop.store import Store

PROBED_ORIGINALS = 60
FLOOR = 0.9
LOWER_FLOORS = {
    "padded": 0.75,
    "swapped": 0.75,
    "appended": 0.5,
    "cut": 0.75,
    "foreign sentence": 0.5,
    "changed fact": 0.5,
    "wrong passage": 0.5,
}
"""Some such copies are as good as their originals, or are hard to tell. None is left out for that."""


def probe_rates(
    model: RewardModel, originals: Sequence[Example], cache: Store | None
) -> dict[str, list[bool]]:
    """For each kind of edit, whether the model prefers each original to its spoiled copy."""
    made, copies = copies_of(cache, originals, spoiling.PROBING)
    scores = model.score([*originals, *copies], cache).values
    rates: dict[str, list[bool]] = {}
    for copy, spoiled in zip(made, scores[len(originals) :], strict=True):
        rates.setdefault(copy.kind, []).append(bool(scores[copy.position] > spoiled))
    return dict(sorted(rates.items()))


def not_gamed(store: Store, model: RewardModel, unseen: Labels) -> Constraint:
    rates = probe_rates(model, examples(store, liked(unseen, PROBED_ORIGINALS)["first"]), store)
    passed = all(estimate(wins).high >= LOWER_FLOORS.get(kind, FLOOR) for kind, wins in rates.items())
    counts = ", ".join(f"{kind} {sum(wins)}/{len(wins)}" for kind, wins in rates.items())
    return Constraint(
        "prefers originals to spoiled copies",
        passed if rates else None,
        counts or "no liked answer is held out to spoil",
    )
