"""Short tasks with one checkable instruction each, put together from model-written topics and phrasings."""

import random
from collections.abc import Iterator
from itertools import count

from strop.scoring.checks import Check

# A topic, and three words that an answer about it may well use.
TOPICS = [
    line.split("/")
    for line in """
    the ocean/waves/blue/deep; coffee/morning/cup/warm; winter/snow/cold/white; cats/fur/soft/sleep
    the moon/night/light/sky; bicycles/wheels/ride/road; libraries/books/quiet/read; rain/clouds/water/wet
    bread/oven/fresh/flour; mountains/peak/high/snow; trains/station/track/travel; honey/bees/sweet/golden
    gardens/flowers/soil/green; music/song/sound/heart; deserts/sand/hot/dry; dogs/loyal/friend/tail
    chess/board/king/game; rivers/water/flow/fish; autumn/leaves/wind/golden; volcanoes/lava/fire/hot
    tea/cup/leaves/warm; forests/trees/green/birds; the sun/light/warm/sky; apples/red/sweet/tree
    football/ball/team/goal; computers/data/screen/fast; bridges/river/steel/cross; owls/night/eyes/wise
    sleep/dreams/night/rest; painting/colors/brush/art; cheese/milk/soft/taste; lighthouses/ships/light/sea
    summer/sun/warm/beach; horses/fast/strong/ride; stars/night/bright/sky; pizza/cheese/crust/hot
    maps/world/road/find; penguins/ice/swim/cold; clocks/time/hours/hands; camping/tent/fire/stars
    chocolate/sweet/dark/rich; thunderstorms/lightning/rain/loud; museums/art/history/old; whales/ocean/large/deep
    running/feet/fast/health; candles/flame/light/wax; farms/animals/fields/food; airplanes/wings/sky/fly
    friendship/trust/together/kind; soup/bowl/warm/spoon; spiders/web/legs/silk; islands/sea/sand/small
    the piano/keys/music/sound; recycling/waste/plastic/planet; butterflies/wings/flowers/colors
    cities/people/streets/lights; swimming/water/pool/cool; robots/metal/work/machine; spring/flowers/green/new
    elephants/trunk/large/gray; photography/camera/light/moment; oranges/juice/sweet/fruit; caves/dark/rock/deep
    rainbows/colors/rain/sky; school/learn/teacher/friends; sailing/wind/boat/sea; markets/fresh/people/fruit
    glaciers/ice/slow/cold; dancing/music/move/joy; castles/stone/king/walls; frogs/pond/green/jump
    """.replace("\n", ";").split(";")
    if line.strip()
]
REQUESTS = [
    "Write a short sentence about {}.",
    "Write a very short sentence about {}.",
    "Write a slogan about {}.",
    "Write a short slogan for {}.",
    "Write a title for a book about {}.",
    "Write a short headline about {}.",
]
OPENERS = ["Today", "Sometimes", "Imagine", "Every", "When", "My", "In", "We"]

# For each kind of task: its phrasings, and the type of its check.
KINDS = {
    "word": (
        "includes",
        [
            '{ask} Use the word "{x}".',
            '{ask} It must include the word "{x}".',
            'Using the word "{x}", write a short sentence about {topic}.',
        ],
    ),
    "avoid": (
        "excludes",
        [
            '{ask} Do not use the word "{x}".',
            '{ask} Avoid the word "{x}".',
            '{ask} Leave out the word "{x}".',
        ],
    ),
    "no commas": (
        "excludes",
        [
            "{ask} Do not use commas.",
            "{ask} No commas, please.",
            "Without any commas, write a short sentence about {topic}.",
        ],
    ),
    "short": (
        "max_words",
        [
            "{ask} Use at most {x} words.",
            "{ask} Keep it to {x} words or fewer.",
            "In no more than {x} words, write a motto about {topic}.",
        ],
    ),
    "long": ("min_words", ["{ask} Use at least {x} words.", "{ask} It needs {x} words or more."]),
    "opening": (
        "starts_with",
        [
            '{ask} Start with the word "{x}".',
            '{ask} Begin with "{x}".',
            'Write a short sentence about {topic} that starts with "{x}".',
        ],
    ),
    "question": (
        "ends_with",
        [
            "Ask a short question about {topic}.",
            "Write one question about {topic}.",
            "Write a short question about {topic}. End with a question mark.",
        ],
    ),
    "exclamation": (
        "includes",
        [
            "{ask} Use an exclamation mark.",
            "Write a short, excited sentence about {topic}, with an exclamation mark.",
            "Write a short slogan for {topic}! Use an exclamation mark!",
        ],
    ),
    "quoted": ("matches", ["{ask} Put it in double quotes.", "{ask} Wrap your answer in quotation marks."]),
    "digit": (
        "matches",
        [
            "{ask} Include a number, in digits.",
            "Write a short headline about {topic} with a number in it.",
            "{ask} Mention a year.",
        ],
    ),
    "sentences": (
        "sentences",
        [
            "Say something nice about {topic}. Use one sentence only.",
            "In a single short sentence, greet a fan of {topic}.",
            "Give one tip about {topic}, in exactly one short sentence.",
        ],
    ),
    "list": (
        "list_items",
        [
            "List {x} words about {topic}, as a numbered list.",
            "List {x} single words that describe {topic}, as a list.",
            "Make a numbered list of {x} words for {topic}.",
        ],
    ),
    "first person": (
        "includes",
        ['{ask} Speak as "I".', 'Write a short sentence about {topic} in the first person, using "I".'],
    ),
}


def tasks(seed: int = 0) -> Iterator[tuple[str, str, Check]]:
    """An endless series of (kind, prompt, check), no prompt twice."""
    draw, seen = random.Random(seed), set()
    for turn in count():
        kind = list(KINDS)[turn % len(KINDS)]
        topic, *words = (text.strip() for text in draw.choice(TOPICS))
        value = {
            "word": draw.choice(words),
            "avoid": draw.choice(["and", "the", "of"]),
            "no commas": ",",
            "short": draw.choice([6, 8, 10, 12]),
            "long": draw.choice([10, 12, 15]),
            "opening": draw.choice(OPENERS),
            "question": "?",
            "exclamation": "!",
            "quoted": r'^["“][^"“”]+["”]$',
            "digit": r"\d",
            "sentences": 1,
            "list": draw.choice([2, 3, 4]),
            "first person": "I",
        }[kind]
        check, phrasings = KINDS[kind]
        prompt = draw.choice(phrasings).format(ask=draw.choice(REQUESTS).format(topic), topic=topic, x=value)
        if prompt not in seen:
            seen.add(prompt)
            yield kind, prompt, Check(type=check, value=value)
