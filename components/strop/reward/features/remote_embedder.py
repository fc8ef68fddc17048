"""An embedder on an Ollama or OpenAI-compatible server."""

import numpy as np
import requests
from requests.adapters import HTTPAdapter, Retry

from strop.errors import InputError, ServiceError
from strop.llm import redact
from strop.settings.reward import EmbeddingSettings

BATCH = 32
# Under 512 tokens of prose. Denser text is halved until the server takes it.
PIECE = 1000
SMALLEST_PIECE = 100
PROBES = ["The harbour froze in January.", "def add(a, b): return a + b", "¿Cuánto cuesta el billete?"]
# What servers answer when one text is at fault: too long, or giving NaN.
REFUSALS = (400, 413, 422, 500)


class RemoteEmbedder:
    def __init__(self, settings: EmbeddingSettings) -> None:
        self.ollama = settings.backend == "ollama"
        url = settings.url or ("http://127.0.0.1:11434" if self.ollama else None)
        if url is None:
            raise InputError("Set features.embedding.url to the server's base URL, ending in /v1.")
        url = url.rstrip("/")
        self.url = f"{url.removesuffix('/v1')}/api/embed" if self.ollama else f"{url}/embeddings"
        self.model = settings.model
        self.identity = f"embedding/1 {settings.backend} {settings.model}"
        self.width = 0
        self.session = requests.Session()
        retry = Retry(3, backoff_factor=0.3, status_forcelist=(429, 502, 503, 504), allowed_methods=None)
        self.session.mount(self.url, HTTPAdapter(max_retries=retry))
        if settings.api_key:
            self.session.headers["Authorization"] = f"Bearer {settings.api_key.get_secret_value()}"

    def probes(self) -> np.ndarray:
        """Vectors of fixed texts. A server can put another model behind a name, and these tell."""
        vectors = self._request(PROBES)
        if isinstance(vectors, str) or not all(_sound(vector, len(vectors[0])) for vector in vectors):
            cause = vectors if isinstance(vectors, str) else "empty or invalid vectors"
            raise ServiceError(f"{self.model} at {self.url} cannot embed plain text: {cause}")
        self.width = len(vectors[0])
        return np.stack(vectors)

    def encode(self, texts: list[str]) -> np.ndarray:
        """A row of NaN stands for a text that the server could not embed."""
        if not self.width:
            self.probes()
        pieces = [
            (owner, text[start : start + PIECE])
            for owner, text in enumerate(redact(text).strip() or "…" for text in texts)
            for start in range(0, len(text), PIECE)
        ]
        sums = np.zeros((len(texts), self.width), dtype=np.float32)
        for start in range(0, len(pieces), BATCH):
            owners, batch = zip(*pieces[start : start + BATCH], strict=True)
            np.add.at(sums, list(owners), self._weighted(list(batch)))
        return sums

    def _weighted(self, pieces: list[str]) -> np.ndarray:
        """Each piece's direction times its length. A refused batch is halved to find the piece at fault."""
        vectors = self._request(pieces)
        bad = np.full(self.width, np.nan)
        if not isinstance(vectors, str):
            return np.stack(
                [
                    vector / np.linalg.norm(vector) * len(piece) if _sound(vector, self.width) else bad
                    for piece, vector in zip(pieces, vectors, strict=True)
                ]
            )
        if len(pieces) > 1:
            half = len(pieces) // 2
            return np.concatenate([self._weighted(pieces[:half]), self._weighted(pieces[half:])])
        (piece,) = pieces
        too_long = any(word in vectors.lower() for word in ("context", "length", "token", "too l"))
        if not too_long or len(piece) < SMALLEST_PIECE:
            return bad[None]
        half = len(piece) // 2
        return self._weighted([piece[:half]]) + self._weighted([piece[half:]])

    def _request(self, texts: list[str]) -> list[np.ndarray] | str:
        """A vector for each text, or the reason why this batch was refused."""
        body = {"model": self.model, "input": texts} | ({"truncate": False} if self.ollama else {})
        try:
            response = self.session.post(self.url, json=body, timeout=(10, 300))
            if response.status_code in REFUSALS:
                return response.text[:200]
            response.raise_for_status()
            reply = response.json()
            if self.ollama:
                rows = reply["embeddings"]
            else:
                rows = [
                    row["embedding"] for row in sorted(reply["data"], key=lambda row: row.get("index", 0))
                ]
            vectors = [np.array(row or [], dtype=np.float64) for row in rows]
        except (requests.RequestException, KeyError, TypeError, ValueError) as error:
            raise ServiceError(
                f"The embedder at {self.url} failed ({error}). Check that it is running and has {self.model}."
            ) from error
        return vectors if len(vectors) == len(texts) else f"{len(vectors)} vectors for {len(texts)} texts"


def _sound(vector: np.ndarray, width: int) -> bool:
    return vector.shape == (width,) and bool(np.isfinite(vector).all() and vector.any())
