"""Labels where there are none: sample answers to bare prompts, and have a scorer or a judge rank them."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations

from strop.conversations import Output, Record, save
from strop.llm import PromptTooLong, Request, concurrently
from strop.progress import progress
from strop.scoring import judge
from strop.sharpen.candidates import Candidate, generate
from strop.sharpen.models import Models
from strop.sharpen.tasks import Task, save_tasks
from strop.store import Store

START_ELO, ELO_STEP = 1000.0, 32.0
NEIGHBOURS = 3
Match = tuple[str, str, judge.Preference]


def bootstrap(store: Store, tasks: Sequence[Task]) -> dict[str, int]:
    """Returns counts of what was made and what was set aside. Running it again adds nothing."""
    models = Models(store.settings, None, store)
    model, name = models.model(), store.settings.chat.model
    save_tasks(store, tasks)

    def label(task: Task) -> Counter[str]:
        first = models.first_sample()
        requests = [
            Request(task.prompt.chat(), sample=first + i, about=task.prompt.text)
            for i in range(store.settings.sharpen.samples)
        ]
        samples = list(concurrently(lambda r: generate(model, name, r), requests, len(requests)))
        sampled = [sample.text for sample in samples if not sample.failure]
        sources = dict.fromkeys(sampled, name) | dict.fromkeys(task.outputs, "given")
        counts = Counter(prompts=1, answers=len(sources), failed_answers=len(samples) - len(sampled))
        if store.settings.scorer.by or task.checks:
            scorer = models.scorer("own" if store.settings.scorer.by else "checks", grading=True)
            scores = [score.value for score in scorer.score(task, [Candidate(text) for text in sources])]
            outputs = tuple(map(Output, sources, sources.values(), scores))
            rater = scorer.identity.name
            save(store, [Record(task.prompt, outputs, origin="checks", rater=rater, source="bootstrap")])
            known = [score for score in scores if score is not None]
            pairs = sum(a != b for a, b in combinations(known, 2))
            return counts + Counter(pairs_by_checks=pairs, no_verdict=len(scores) - len(known))
        matches, unjudged = _play(models, task, list(sources))
        rater = models.judge.identity
        records = [Record(task.prompt, tuple(Output(*item) for item in sources.items()))] + [
            Record(task.prompt, (Output(a), Output(b)), found.preferred, "judge", rater, source="bootstrap")
            for a, b, found in matches
        ]
        save(store, records)
        _save_reviews(store, task, matches)
        ties = sum(found.preferred == "tie" for _, _, found in matches)
        return counts + Counter(pairs_by_judge=len(matches) - ties, ties=ties, no_verdict=unjudged)

    names = (
        "prompts",
        "answers",
        "failed_answers",
        "pairs_by_checks",
        "pairs_by_judge",
        "ties",
        "no_verdict",
    )
    return _tally(store, label, tasks, names)


def tournament(store: Store, tasks: Sequence[Task]) -> dict[str, int]:
    """Give each prompt's stored outputs an Elo rating. One that came from people or checks is left alone."""
    models = Models(store.settings, None, store)
    sql = "select distinct prompt_id from outputs where elo is not null and elo_origin <> 'judge'"
    rated = {row["prompt_id"] for row in store.query(sql)}

    def rate(task: Task) -> Counter[str]:
        matches, unjudged = _play(models, task, task.outputs)
        ratings = elo_ratings(matches)
        outputs = tuple(Output(text, elo=round(rating, 1)) for text, rating in ratings.items())
        save(store, [Record(task.prompt, outputs, origin="judge")])
        _save_reviews(store, task, matches)
        return Counter(prompts=1, rated=len(ratings), matches=len(matches), no_verdict=unjudged)

    contested = [t for t in tasks if len(t.outputs) > 1 and t.prompt.id(store.goal_id) not in rated]
    return _tally(store, rate, contested, ("prompts", "rated", "matches", "no_verdict"))


def elo_ratings(matches: Sequence[Match]) -> dict[str, float]:
    ratings: dict[str, float] = {}
    for a, b, found in matches:
        first, second = ratings.get(a, START_ELO), ratings.get(b, START_ELO)
        expected = 1 / (1 + 10 ** ((second - first) / 400))
        change = ELO_STEP * ({"a": 1, "tie": 0.5, "b": 0}[found.preferred] - expected)
        ratings[a], ratings[b] = first + change, second - change
    return ratings


def _play(models: Models, task: Task, texts: Sequence[str]) -> tuple[list[Match], int]:
    """The matches that got a verdict, and how many did not. Each text meets its neighbours in a ring."""
    ring = random.Random(task.prompt.text).sample(sorted(texts), len(texts))
    near = [
        (ring[i], ring[j])
        for i, j in combinations(range(len(ring)), 2)
        if min(j - i, len(ring) + i - j) <= NEIGHBOURS
    ]

    def play(pair: tuple[str, str]) -> Match | None:
        try:
            return *pair, judge.compare(models.judge, task.prompt.text, *pair, models.settings.sharpen.rubric)
        except (judge.NoVerdict, PromptTooLong):
            return None

    matches = [match for match in concurrently(play, near, concurrency=2) if match]
    return matches, len(near) - len(matches)


def _save_reviews(store: Store, task: Task, matches: Sequence[Match]) -> None:
    prompt_id = task.prompt.id(store.goal_id)
    for a, b, found in matches:
        if found.preferred != "tie":
            winner = Output(a if found.preferred == "a" else b).id(prompt_id)
            review = f"As answer {found.preferred.upper()}: {found.feedback}"
            store.query("insert into reviews values (%s, %s) on conflict do nothing", [winner, review])


def _tally(
    store: Store, work: Callable[[Task], Counter[str]], tasks: Sequence[Task], names: Sequence[str]
) -> dict[str, int]:
    done = progress(concurrently(work, tasks, store.settings.chat.concurrency), "Labelling", len(tasks))
    total = sum(done, Counter[str]())
    return {name: total[name] for name in names}
