"""How often a sentence that does nothing passes a try, on the shop's traffic with its scripted assistant."""

from dataclasses import replace

from benchmarks.traffic import INSTRUCTIONS, assistant, conversations, grade, play
from benchmarks.workspace import cached_store
from strop.conversations import Conversation, Response, message_text, save_conversations
from strop.evolve.instructions import Instructions
from strop.evolve.trying import requests
from strop.evolve.trying.attempt import LIMIT
from strop.evolve.trying.requests import Answered, Asked
from strop.release import Comparison, Side, judge
from strop.scoring import EachAlone, Identity, Score

ALPHA = 0.025
SCORER = EachAlone[Asked, Answered](
    Identity("own", "grade"), lambda _, a: Score(float(grade([dict(m) for m in a.asked.messages], a.text)[0]))
)


def measure(trials: int) -> list[bool]:
    examples, passed = [asked.example for asked in _drawn()], []
    for seed in range(trials):
        comparison = Comparison(_side(f"{INSTRUCTIONS} Be kind.", seed), _side(INSTRUCTIONS, seed), SCORER)
        passed.append(judge(comparison.run(examples, ALPHA, patient=True)[0], ALPHA).outcome == "better")
    return passed


def _side(text: str, seed: int) -> Side[Asked, Answered]:
    """Any other wording gives the assistant other luck, and no other skill."""

    def answer(asked: Asked, _: int) -> Answered:
        messages = Instructions("", INSTRUCTIONS).put(asked.messages, text)
        message = assistant({"messages": messages, "seed": seed, **asked.options})
        return Answered(message_text(message), replace(asked, messages=messages))  # type: ignore[arg-type]

    return answer


def _drawn() -> list[Asked]:
    logs = [
        Conversation(
            (*exchange.request["messages"], exchange.message),  # type: ignore[arg-type]
            (Response(len(exchange.request["messages"]), f"{each.id}-{turn}", options=each.options),),
            name=each.id,
        )
        for each in conversations(days=2)
        for turn, exchange in enumerate(play(each, assistant, passages=2))
    ]
    with cached_store("trying") as store:
        save_conversations(store, logs, source="served")
        return requests.from_log(store, LIMIT)
