"""The best labelled answers to prompts like a given one."""

from collections.abc import Callable

from strop.conversations import Prompt, prompt_key
from strop.labels import preferred_outputs
from strop.reward import Embedder, nearest
from strop.sharpen.templates import Exemplar
from strop.store import Store, key


def similar_answers(store: Store, count: int) -> Callable[[Prompt], list[Exemplar]]:
    """A search of the training split's winners, by the likeness of their prompts."""
    known = {key(w.prompt.text): w for w in preferred_outputs(store) if w.split == "train"} if count else {}
    if not known:
        return lambda prompt: []
    embedder = Embedder(store.settings.features.embedding)
    embedder.embed([winner.prompt.text for winner in known.values()], store)
    model = key(embedder.cached_identity(store))

    def search(prompt: Prompt) -> list[Exemplar]:
        found = nearest(store, model, list(known), embedder.embed([prompt.text])[0], count + 1)
        others = [w for k in found if prompt_key((w := known[k]).prompt.text) != prompt_key(prompt.text)]
        return [Exemplar(w.prompt.text, w.text, w.review) for w in others[:count]]

    return search
