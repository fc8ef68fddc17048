"""While somebody is reviewing, the LLM answers logged requests a second time, so that there are pairs to compare."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from strop.conversations import Logged, logged
from strop.errors import StropError
from strop.labels import queue
from strop.llm import PromptTooLong
from strop.sharpen import askable, second_answer, unasked
from strop.store import Store

log = logging.getLogger(__name__)

STOCK = 10
"""How many unvoted pairs are kept ready."""
MOST_A_VISIT = 20
DRAWN = 200
REST_SECONDS = 10


class SecondAnswers:
    """One request at a time, which gives way to live traffic. With nobody on the Compare page, none is sent."""

    def __init__(self) -> None:
        self._working, self._closed = threading.Lock(), threading.Event()
        self._tried: set[str] = set()
        self._drawn: dict[int, tuple[float, list[str]]] = {}

    def want(self, store: Store) -> None:
        if store.settings.chat.configured and self._working.acquire(blocking=False):
            threading.Thread(target=self._work, args=[store], name="second answers", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _work(self, store: Store) -> None:
        try:
            for response in islice(self._due(store), MOST_A_VISIT):
                if self._closed.is_set():
                    break
                self._tried.add(response.id)
                with suppress(PromptTooLong):
                    second_answer(store, response)
        except Exception as error:
            if not self._closed.is_set():
                log.warning(
                    "No second answer could be made. %s", error, exc_info=not isinstance(error, StropError)
                )
        finally:
            self._working.release()

    def _due(self, store: Store) -> Iterator[Logged]:
        """Answers that were voted down, and then any while the stock is low."""
        down = [
            r for r in logged(store, feedback="down", limit=STOCK) if r.id not in self._tried and askable(r)
        ]
        yield from queue.without_rival(store, down)
        while queue.pairs_waiting(store) < STOCK and (drawn := self._draw(store)):
            yield from logged(store, ids=[drawn.pop()])

    def _draw(self, store: Store) -> list[str]:
        """Ids that are still to be tried. A draw reads the whole log, so it is made for many at once."""
        at, drawn = self._drawn.get(store.goal_id, (-math.inf, []))
        if not drawn and time.monotonic() - at > REST_SECONDS:
            drawn = [response.id for response in unasked(store, DRAWN) if response.id not in self._tried]
            self._drawn[store.goal_id] = time.monotonic(), drawn
        return drawn
