"""The alternatives. Each trains on a fold's labels and gives a function that scores examples."""

import tempfile
from collections.abc import Callable, Sequence

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from strop.labels.table import Labels
from strop.llm.local.weights import checkpoint
from strop.reward.features import Example, FeatureSet
from strop.reward.features.states import ends
from strop.store import Store

Scorer = Callable[[Sequence[Example]], np.ndarray]
TRL_TOKENS = (48, 144)


def ordered(labels: Labels, texts: dict[int, Example]) -> tuple[list[Example], list[Example]]:
    """The winners and losers of the decided pairs."""
    pairs = labels.pairs().winner_first()
    return [texts[i] for i in pairs["first"]], [texts[i] for i in pairs["second"]]


def longer(examples: Sequence[Example]) -> np.ndarray:
    return np.array([len(output) for _, output in examples])


def linear_probe(store: Store, training: Labels, validation: Labels, texts: dict[int, Example]) -> Scorer:
    """Logistic regression on the reader's states, with its penalty chosen on validation labels."""
    reader = FeatureSet(store.settings.changed(features={"sources": ["reader"]}).features)

    def vectors(examples: Sequence[Example]) -> np.ndarray:
        return reader.vectors(examples, store).output.astype(np.float32)

    gaps, held_out = (np.subtract(*map(vectors, ordered(labels, texts))) for labels in (training, validation))
    scale = gaps.std(0) + 1e-6
    signs = np.resize([1, -1], len(gaps))
    fits = [
        LogisticRegression(C=c, fit_intercept=False).fit(gaps / scale * signs[:, None], signs).coef_[0]
        / scale
        for c in (3e-5, 1e-4, 3e-4, 1e-3)
    ]
    weights = min(fits, key=lambda found: np.logaddexp(0, -held_out @ found).mean())
    return lambda examples: vectors(examples) @ weights


def trl(store: Store, labels: Labels, texts: dict[int, Example]) -> Scorer:
    """TRL's RewardTrainer: one epoch over all of MiniLM's weights, reading prompt and output together."""
    from datasets import Dataset
    from transformers import AutoModelForSequenceClassification
    from trl import RewardConfig, RewardTrainer

    weights = checkpoint(store.settings.features.embedding.model)
    tokenizer = weights.tokenizer()
    tokenizer.eos_token = tokenizer.sep_token
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(weights.folder, num_labels=1)

    def tokens(example: Example) -> list[int]:
        prompt, output = (tokenizer.encode(text, verbose=False) for text in example)
        return ends(prompt, TRL_TOKENS[0]) + ends(output[1:], TRL_TOKENS[1])

    winners, losers = ordered(labels, texts)
    pairs = Dataset.from_dict(
        {"chosen_ids": list(map(tokens, winners)), "rejected_ids": list(map(tokens, losers))}
    )
    with tempfile.TemporaryDirectory() as folder:
        config = RewardConfig(
            folder,
            num_train_epochs=1,
            per_device_train_batch_size=8,
            learning_rate=5e-5,
            bf16=False,
            gradient_checkpointing=False,
            report_to="none",
            save_strategy="no",
            disable_tqdm=True,
        )
        RewardTrainer(model, config, train_dataset=pairs, processing_class=tokenizer).train()

    @torch.no_grad()
    def score(examples: Sequence[Example]) -> np.ndarray:
        model.eval()
        return np.array(
            [model(torch.tensor([tokens(e)], device=model.device)).logits.item() for e in examples]
        )

    return score
