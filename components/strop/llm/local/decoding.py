"""Generate many replies at once with a Llama-like model in this process.

Requests join and leave the batch between tokens. Keys and values lie in one pool, a cell for each
token, and a sequence is a list of cells; so requests that begin alike read that beginning once.
"""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from typing import Any

import numpy as np
import torch

from strop.errors import InputError

TOP_K = 40
PROMPT_CHUNK = 256
# Of keys and values: those of finished prompts that are kept, and the most at which a request may still join.
REMEMBERED_BYTES, BATCH_BYTES = 2**27, 2**30


@dataclass(eq=False)
class Generation:
    prompt: list[int]
    max_tokens: int
    temperature: float
    random: np.random.Generator
    done: Future[Any]
    """Gets `result(self)` at the end. Cancelling it stops the generation."""
    result: Callable[["Generation"], Any]
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    cells: list[int] = field(default_factory=list)


class CachePool:
    """Stands in for transformers' cache: stores new keys and values, and returns those each row sees."""

    def __init__(self) -> None:
        self.size = 512
        self.tensors: dict[tuple[int, int], torch.Tensor] = {}
        self.written = self.seen = torch.empty(0)

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, layer: int, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, ...]:
        gathered = []
        for kind, new in enumerate((keys, values)):
            new = new.transpose(1, 2).flatten(0, 1)
            pool = self.tensors.get((layer, kind), new[:0])
            if len(pool) < self.size:
                room = new.new_zeros(self.size - len(pool), *new.shape[1:])
                pool = self.tensors[layer, kind] = torch.cat([pool, room])
            pool[self.written] = new
            rows = pool.index_select(0, self.seen.flatten()).unflatten(0, self.seen.shape)
            gathered.append(rows.transpose(1, 2))
        return tuple(gathered)


class Decoder:
    def __init__(self, model: Any, end_tokens: set[int]) -> None:
        self.model, self.end_tokens = model, end_tokens
        self.pool = CachePool()
        config = model.config
        kinds = set(getattr(config, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}
        layers = getattr(model.base_model, "layers", [None])
        if kinds or not all(hasattr(getattr(layer, "self_attn", None), "head_dim") for layer in layers):
            raise InputError(
                f"strop cannot run a {config.model_type} model in its own process, since not all its layers are plain "
                "attention. Serve it with Ollama, llama.cpp or vLLM, and set chat.url."
            )
        # Within a sliding window, attention is plain.
        self.window = getattr(config, "sliding_window", None) or config.max_position_embeddings
        width = (
            getattr(config, "num_key_value_heads", config.num_attention_heads) * layers[0].self_attn.head_dim
        )
        self.cell_bytes = 2 * config.num_hidden_layers * width * model.dtype.itemsize
        self.waiting: deque[Generation] = deque()
        self.running: list[Generation] = []
        self.remembered: deque[Generation] = deque()
        self.worker = ThreadPoolExecutor(1, "llm-local")

    def submit(self, generation: Generation) -> None:
        self.waiting.append(generation)
        self.worker.submit(self._drain)

    @torch.inference_mode()
    def _drain(self) -> None:
        while self.waiting or self.running:
            try:
                while self.waiting and self._bytes(self.running) < BATCH_BYTES:
                    self.running.append(self.waiting.popleft())
                    self._read_prompt(self.running[-1])
                self.running = [row for row in self.running if not row.done.done()]
                if self.running:
                    self._step()
            except Exception as error:
                for row in self.running:
                    with suppress(InvalidStateError):
                        row.done.set_exception(error)
                self.running = []

    def _read_prompt(self, row: Generation) -> None:
        """Read all but its last token, which goes through the batch like a generated one."""
        unread = row.prompt[:-1]
        for other in (*self.running[:-1], *self.remembered):
            shared = sum(takewhile(bool, map(eq, unread, other.prompt)))
            row.cells = max(row.cells, other.cells[:shared], key=len)
        if len(row.cells) == len(unread):
            return
        while len(row.cells) < len(unread) and not row.done.cancelled():
            self._forward([row], [unread[len(row.cells) :][:PROMPT_CHUNK]])
        self.remembered.append(row)
        while len(self.remembered) > 1 and self._bytes(self.remembered) > REMEMBERED_BYTES:
            self.remembered.popleft()

    def _step(self) -> None:
        rows = self.running
        logits = self._forward(rows, [(row.tokens or row.prompt)[-1:] for row in rows]).float()
        top = logits.topk(TOP_K)
        logprobs = (top.values - logits.logsumexp(1, keepdim=True)).double().cpu().numpy()
        for row, tokens, own in zip(rows, top.indices.tolist(), logprobs, strict=True):
            choice = int((own + row.temperature * row.random.gumbel(size=TOP_K)).argmax())
            row.tokens.append(tokens[choice])
            row.logprobs.append(own[choice])
            if tokens[choice] in self.end_tokens or len(row.tokens) >= row.max_tokens:
                row.cells = row.cells[: len(row.prompt)]
                with suppress(InvalidStateError):
                    row.done.set_result(row.result(row))

    def _forward(self, rows: list[Generation], tokens: list[list[int]]) -> torch.Tensor:
        """Add the same number of tokens to each row, and return each row's logits for the next."""
        count, device = len(tokens[0]), self.model.device
        cells = self._free_cells(len(rows) * count).reshape(len(rows), count)
        positions = torch.tensor([len(row.cells) for row in rows])[:, None] + torch.arange(count)
        seen = np.zeros((len(rows), int(positions.max()) + 1), dtype=np.int64)
        for line, row, new in zip(seen, rows, cells.tolist(), strict=True):
            row.cells = row.cells + new
            line[: len(row.cells)] = row.cells
        self.pool.written = torch.from_numpy(cells.ravel()).to(device)
        self.pool.seen = torch.from_numpy(seen).to(device)
        visible = torch.arange(seen.shape[1]) <= positions[:, None, :, None]
        return self.model(
            input_ids=torch.tensor(tokens, device=device),
            position_ids=positions.to(device),
            attention_mask=visible.to(device),
            cache=self.pool,
            logits_to_keep=1,
        ).logits[:, -1]

    def _bytes(self, rows: Iterable[Generation]) -> int:
        return self.cell_bytes * sum(len(row.prompt) + len(row.tokens) for row in rows)

    def _free_cells(self, count: int) -> np.ndarray:
        used = set().union(*(row.cells for row in (*self.running, *self.remembered)))
        if len(used) + count > self.pool.size:
            self.pool.size = (len(used) + count) * 5 // 4
        free = np.ones(self.pool.size, dtype=bool)
        free[list(used)] = False
        return np.flatnonzero(free)[:count]
