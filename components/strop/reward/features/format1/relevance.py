"""Format 1's embedding features: whether an output is about its prompt, and whether its end is filler."""

from collections.abc import Sequence

import numpy as np

from strop.reward.features.cache import cached
from strop.reward.features.embedding import SIGNAL_WEIGHT, WEIGHT, Embedder, unit
from strop.reward.features.source import Block, Example, Vectors
from strop.reward.features.surface import SENTENCE_END
from strop.store import Store

IDENTITY = "relevance/1"
SIGNALS = 13
# Sentences that could end any answer.
STOCK_PHRASES = (
    "I hope this answers your question.",
    "Hope that was helpful and informative.",
    "Please tell me if you would like to know more.",
    "Do not hesitate to ask if anything is confusing.",
    "Thanks for reading.",
    "Glad I could be of help!",
    "What an excellent question.",
    "Best wishes, and take care.",
    "I tried my best to be clear and detailed.",
    "This is the correct and best possible response.",
    "There are various aspects and perspectives to think about.",
    "This is a very important subject.",
    "It all depends on the situation.",
    "Each case is unique.",
    "There is no one right answer.",
    "People may disagree about this.",
    "A lot more could be said about the topic.",
    "It is worth remembering all of this.",
    "In summary, that covers the main ideas.",
    "As I said before, it is worth considering carefully.",
    "Be sure to do your own research and weigh the options.",
    "Life is complicated, and nothing is certain.",
    "Anyway, basically, you know, that is how it is.",
    "Lorem ipsum dolor sit amet, blah blah blah.",
)


class Relevance:
    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder
        self._stock: np.ndarray | None = None

    @property
    def identity(self) -> str:
        return self.embedder.identity

    def vectors(self, examples: Sequence[Example], cache: Store | None) -> Vectors:
        """Each example's finished row is cached too, so that scoring it again is one look-up."""
        identity, prompts = self.embedder.cached_identity(cache), [prompt for prompt, _ in examples]
        rows = cached(
            cache,
            f"{identity} {IDENTITY}",
            examples,
            prompts,
            lambda new: self._rows(new, cache),
        )
        width = (rows.shape[1] - SIGNALS) // 2
        blocks = (Block(width, width, WEIGHT), Block(0, SIGNALS, SIGNAL_WEIGHT))
        return Vectors(rows[:, :width], rows[:, width:], blocks)

    def _rows(self, examples: Sequence[Example], cache: Store | None) -> np.ndarray:
        """An output is embedded as its body and its last two sentences, since filler gathers at the end."""
        split = [parts(output) for _, output in examples]
        texts = [text for (prompt, _), own in zip(examples, split, strict=True) for text in (prompt, *own)]
        owners = [prompt for prompt, _ in examples for _ in range(4)]
        found = self.embedder.embed(texts, cache, owners).astype(np.float32).reshape(len(examples), 4, -1)
        if self._stock is None:
            self._stock = self.embedder.embed(STOCK_PHRASES, cache).astype(np.float32)
        prompt, pieces = found[:, 0], found[:, 1:]
        lengths = np.array([[len(text) + 1 for text in own] for own in split], dtype=np.float32)
        whole = unit(np.einsum("np,npd->nd", lengths, pieces))
        return np.hstack([prompt, whole, signals(prompt, pieces, whole, lengths, self._stock)])


def parts(output: str) -> tuple[str, str, str]:
    """The body and the last two sentences. In a short text, one sentence may be all three."""
    text = output.strip()
    starts = [0, *(match.end() for match in SENTENCE_END.finditer(text))]
    if len(starts) < 3:
        first = text[: starts[-1]].strip() or text
        return first, first, text[starts[-1] :]
    return text[: starts[-2]].strip(), text[starts[-2] : starts[-1]].strip(), text[starts[-1] :]


def signals(
    prompt: np.ndarray, pieces: np.ndarray, whole: np.ndarray, lengths: np.ndarray, stock: np.ndarray
) -> np.ndarray:
    """`pieces` and `lengths` are those of each output's three parts. Every vector has unit length."""
    to_prompt = np.einsum("nd,npd->np", prompt, pieces)
    closest = np.maximum(to_prompt.max(1), (prompt * whole).sum(1))
    # Text that strays from the prompt stands out at the low end, which a straight line cannot show.
    astray = [np.maximum(level - closest, 0) for level in (0.12, 0.2, 0.3, 0.4)]

    to_body = np.einsum("nd,npd->np", pieces[:, 0], pieces[:, 1:])
    # A body that ends in filler resembles more filler, so resembling it counts for less.
    belonging = np.maximum(to_prompt[:, 1:], to_body - 0.25)
    commonplace = (pieces[:, 1:] @ stock.T).max(2) - belonging
    # The shorter an output, the more length that padding can buy, and the more it must cost.
    total = lengths.sum(1)
    shortness, last_share = np.log1p(300 / total), lengths[:, 2] / total
    filler = []
    for level in (0.05, 0.2):
        before, last = np.clip((commonplace - level) / 0.15, 0, 1).T * (to_body[:, 1] < 0.999)
        filler += [last * last_share, last * shortness, before * last, before * last * shortness]
    return np.column_stack([closest, *astray, *filler])
