"""Score concurrent requests together: whatever arrives while one batch runs becomes the next."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from strop.web.endpoint.lineup import Reward

if TYPE_CHECKING:
    from strop.reward import Scores

BATCH_OUTPUTS = 256
PAUSE_SHARE = 0.03


@dataclass(frozen=True)
class Job:
    reward: Reward
    prompt: str
    outputs: list[str]
    as_set: bool
    done: "asyncio.Future[Scores]"


class Batcher:
    def __init__(self) -> None:
        self._jobs: deque[Job] = deque()
        self._arrived = asyncio.Event()

    async def score(self, reward: Reward, prompt: str, outputs: list[str], as_set: bool = False) -> "Scores":
        job = Job(reward, prompt, outputs, as_set, asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        self._arrived.set()
        return await job.done

    async def run(self) -> None:
        while await self._arrived.wait():
            self._arrived.clear()
            while batch := self._take():
                started = time.monotonic()
                await self._finish(batch)
                # Lets the callers just answered join the next batch. Without it they form two, with more padding.
                await asyncio.sleep(PAUSE_SHARE * min(time.monotonic() - started, 2))

    def _take(self) -> list[Job]:
        batch: list[Job] = []
        size = 0
        while self._jobs and size < BATCH_OUTPUTS and (not batch or self._jobs[0].reward is batch[0].reward):
            if not (job := self._jobs.popleft()).done.cancelled():
                batch.append(job)
                size += len(job.outputs)
        return batch

    async def _finish(self, batch: list[Job]) -> None:
        try:
            results = await asyncio.to_thread(_scored, batch)
        except Exception as error:
            # Tried alone, so that one caller's text neither fails another's request nor shows in its error.
            for job in batch:
                if len(batch) > 1:
                    await self._finish([job])
                elif not job.done.cancelled():
                    job.done.set_exception(error)
            return
        for job, scores in zip(batch, results, strict=True):
            if not job.done.cancelled():
                job.done.set_result(scores)


def _scored(batch: list[Job]) -> list["Scores"]:
    from strop.reward import Scores

    model = batch[0].reward.model
    members = model.score([(job.prompt, output) for job in batch for output in job.outputs]).members
    parts = map(Scores, np.split(members, np.cumsum([len(job.outputs) for job in batch[:-1]], dtype=int)))
    return [
        model.in_set(job.outputs, alone) if job.as_set else alone
        for job, alone in zip(batch, parts, strict=True)
    ]
