"""Many clients at once, while another process promotes a reward model and then rolls it back."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import aiohttp

from benchmarks.serve.rig import CLIENTS, Rig, answer_to
from strop.llm.wire.completion import Completion
from strop.llm.wire.openai import OPENAI
from strop.release import ledger

FEEDBACK_EVERY, SCORE_EVERY = 5, 20


@dataclass
class Seen:
    sent: Counter[str] = field(default_factory=Counter)
    failed: int = 0
    responses: set[str] = field(default_factory=set)
    acknowledged: set[str] = field(default_factory=set)
    versions: list[tuple[float, int]] = field(default_factory=list)
    """When each request was sent, and the reward model that its response named."""


async def soak(rig: Rig, proposal: int, chats: int) -> dict[str, object]:
    seen, numbers, started = Seen(), iter(range(chats)), time.monotonic()

    async def client() -> None:
        for number in numbers:
            try:
                await _visit(rig, number, seen)
            except aiohttp.ClientError:
                seen.failed += 1

    async def decide(share: float, act: Callable[[], object]) -> float:
        while seen.sent["chat"] < share * chats:
            await asyncio.sleep(0.01)
        moment = time.monotonic()
        await asyncio.to_thread(act)
        return moment

    deciding = asyncio.gather(
        decide(1 / 3, lambda: ledger.approve(rig.store, proposal)),
        decide(2 / 3, lambda: ledger.rollback(rig.store, "reward")),
    )
    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    seconds, (promoted, rolled_back) = time.monotonic() - started, await deciding
    # Responses are stored a moment after they are sent.
    await asyncio.sleep(2)
    stored = {row["id"] for row in rig.store.query("select id from responses")}
    labelled = (
        "select r.id from responses r join feedback on response_id = r.id join ratings using (output_id)"
    )
    new = ledger.proposal(rig.store, proposal).version
    return {
        "requests": dict(seen.sent),
        "requests_per_second": round(seen.sent.total() / seconds),
        "failed_or_wrong": seen.failed,
        "responses_not_stored": len(seen.responses - stored),
        "acknowledged_feedback_lost": len(
            seen.acknowledged - {row["id"] for row in rig.store.query(labelled)}
        ),
        "responses_by_version": dict(Counter(version for _, version in seen.versions)),
        "promotion_seconds": _lag([at for at, v in seen.versions if v != new and at < rolled_back], promoted),
        "rollback_seconds": _lag([at for at, v in seen.versions if v == new], rolled_back),
    }


async def _visit(rig: Rig, number: int, seen: Seen) -> None:
    text, sent_at, answer = f"Question {number}", time.monotonic(), Completion()
    seen.sent["chat"] += 1
    pieces = await rig.chat(text, stream=bool(number % 2))
    for piece in pieces:
        OPENAI.read(piece, answer)
    seen.failed += answer.text != answer_to(text)
    seen.responses.add(response := pieces[0]["id"])
    seen.versions.append((sent_at, pieces[0]["strop"]["versions"]["reward"]))
    if number % FEEDBACK_EVERY == 0:
        seen.sent["feedback"] += 1
        await rig.post("/v1/feedback", {"response_id": response, "thumb": "up"})
        seen.acknowledged.add(response)
    if number % SCORE_EVERY == 0:
        seen.sent["score"] += 1
        sent_at = time.monotonic()
        seen.versions.append(
            (sent_at, (await rig.post("/v1/score", {"prompt": text, "output": "Yes."}))["version"])
        )


def _lag(sent_under_the_old: list[float], decided: float) -> float:
    """How long after the decision began a request could be sent and still get the old version."""
    return round(max(decided, *sent_under_the_old) - decided, 2)
