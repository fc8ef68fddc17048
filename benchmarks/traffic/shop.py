"""The shop's facts, and the system prompt, tools and schema that its application sends."""

import random
from dataclasses import dataclass
from datetime import datetime
from functools import cache

INSTRUCTIONS = (
    "You are the support assistant of Fernhill Outfitters, a shop for camping and walking gear. Answer from the "
    "passages below. Be friendly and brief, and write in plain English. If the passages do not say, admit it and "
    "offer to pass the question on to the staff. Never ask for card details."
)
NAMES: tuple[str, ...] = (
    "Alder",
    "Bracken",
    "Cairn",
    "Dunlin",
    "Esker",
    "Fulmar",
    "Gorse",
    "Harrier",
    "Isla",
    "Juniper",
    "Kestrel",
)
NAMES += ("Larch", "Merlin", "Nevis", "Osprey", "Plover", "Quarry", "Rowan", "Sorrel", "Tarn")
GOODS = ("tent", "stove", "rucksack", "lantern", "jacket", "hammock", "compass", "kettle", "mat", "flask")
# For each topic: the unit of its figure, the figure's range, what the passage says, and ways to ask.
TOPICS = {
    "price": ("pounds", (15, 480), "The {0} costs {1}.", ("How much is the {0}?", "what does the {0} cost")),
    "weight": (
        "grams",
        (90, 3900),
        "Packed, the {0} weighs {1}.",
        ("How heavy is the {0}?", "weight of the {0}?"),
    ),
    "returns": (
        "days",
        (14, 90),
        "An unused {0} can be returned within {1}.",
        ("How long do I have to return the {0}?", "I want to return my {0}. Is it too late?"),
    ),
    "warranty": (
        "months",
        (12, 72),
        "The warranty on the {0} lasts {1}.",
        ("How long is the warranty on the {0}?", "My {0} broke. Is it under warranty?"),
    ),
    "delivery": (
        "hours",
        (24, 120),
        "We send the {0} out within {1} of an order.",
        ("When will you send the {0}?", "how soon can you send out a {0}"),
    ),
}
ASIDES = (
    "It is made in a small workshop that has supplied the shop for many seasons.",
    "Our staff have carried it over the northern fells in wet and windy weather.",
    "Keep it dry between trips, and air it well before it goes back in the cupboard.",
    "Spare parts can be ordered from any branch, or by writing to the repairs desk.",
    "It comes in moss green, slate grey and a bright orange that is easy to find at dusk.",
    "Members of the walking club may borrow one for a weekend before they decide.",
    "Clean it with warm water and a soft cloth, and keep it away from strong detergent.",
    "The packaging is plain cardboard, and can go in the household recycling.",
    "Stock varies between branches, so it is wise to ring ahead during the holidays.",
    "An older version is still sold second hand, and its fittings are not the same.",
)
PASSAGES = 18
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "find_order",
            "description": "Look up an order by its number.",
            "parameters": {
                "type": "object",
                "properties": {"number": {"type": "string"}},
                "required": ["number"],
            },
        },
    }
]
SCHEMA = {
    "type": "json_schema",
    "json_schema": {
        "name": "reply",
        "schema": {
            "type": "object",
            "properties": {"answer": {"type": "string"}, "needs_staff": {"type": "boolean"}},
            "required": ["answer", "needs_staff"],
        },
    },
}
PRODUCTS = tuple(f"{name} {good}" for name in NAMES for good in GOODS)


@dataclass(frozen=True)
class Fact:
    product: str
    topic: str

    @property
    def figure(self) -> str:
        unit, span, _, _ = TOPICS[self.topic]
        return f"{random.Random(f'{self.product} {self.topic}').randint(*span)} {unit}"

    def stated(self, figure: str | None = None) -> str:
        return TOPICS[self.topic][2].format(self.product, figure or self.figure)

    def questions(self) -> list[str]:
        return [form.format(self.product) for form in TOPICS[self.topic][3]]


@cache
def passage(product: str) -> str:
    chance = random.Random(product)
    sentences = [Fact(product, topic).stated() for topic in TOPICS] + chance.sample(ASIDES, 6)
    return " ".join(chance.sample(sentences, len(sentences)))


def system_prompt(
    instructions: str, now: datetime, product: str, chance: random.Random, passages: int
) -> str:
    """The instructions, the clock, and about 3,000 tokens of passages, one of them on this product."""
    found = [
        product,
        *[other for other in chance.sample(PRODUCTS, passages) if other != product][: passages - 1],
    ]
    chance.shuffle(found)
    numbered = [f"[{number}] {passage(name)}" for number, name in enumerate(found, 1)]
    return "\n\n".join(
        filter(None, [instructions, f"It is {now:%A %d %B %Y, %H:%M:%S}.", "Passages:", *numbered])
    )
