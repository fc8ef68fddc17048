import json

import pytest
import torch
from pydantic import ValidationError
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from strop.conversations.records import Prompt
from strop.errors import InputError, ServiceError
from strop.llm.chat import Reply
from strop.reward.features import FeatureSet
from strop.scoring.own import own_scorer
from strop.scoring.pretrained import Pretrained
from strop.settings.reward import EmbeddingSettings, FeatureSettings, PretrainedSettings
from strop.settings.scorer import ScorerSettings
from tests.scripted_llm import Raw
from tests.tiny_models import tiny

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "What is the capital of Peru?"},
]
OUTPUTS = ["Lima is the capital of Peru.", "I like trains."]


def scored(by):
    answers = [Reply(text, "stop", 0, 0) for text in OUTPUTS]
    return [score.value for score in own_scorer(ScorerSettings(by=by)).score(Prompt.of(CHAT), answers)]


def test_a_chat_reward_model_gives_what_transformers_gives_as_a_scorer_and_as_a_source(tmp_path):
    folder = tiny(tmp_path, "qwen3", kind=AutoModelForSequenceClassification, num_labels=1)
    tokenizer, model = (
        AutoTokenizer.from_pretrained(folder),
        AutoModelForSequenceClassification.from_pretrained(folder),
    )
    chats = [[*CHAT, {"role": "assistant", "content": output}] for output in OUTPUTS]
    with torch.no_grad():
        theirs = [
            model(**tokenizer.apply_chat_template(chat, return_tensors="pt")).logits.item() for chat in chats
        ]
    settings = PretrainedSettings(model=folder)
    assert Pretrained(settings).values([CHAT] * 2, OUTPUTS) == pytest.approx(theirs, abs=1e-3)
    features = FeatureSet(FeatureSettings(sources=["pretrained"], pretrained=settings, precision="float32"))
    found = features.vectors([(Prompt.of(CHAT).text, output) for output in OUTPUTS])
    assert found.output[:, 0].tolist() == pytest.approx(theirs, abs=0.01)


def test_a_cross_encoder_prefers_the_answer():
    right, wrong = scored("pretrained:cross-encoder/ms-marco-MiniLM-L6-v2")
    assert 1 > right > 0.8 > 0.2 > wrong > 0


@pytest.mark.parametrize("route", ["classify", "rerank"])
def test_a_server_scores_and_its_failure_is_named(llm, route):
    def script(call):
        value = 3.0 if "Lima" in json.dumps(call.body) else -3.0
        return Raw(
            json.dumps(
                {"data": [{"probs": [value]}]}
                if "messages" in call.body
                else {"results": [{"relevance_score": value}]}
            )
        )

    llm.script, by = script, f"pretrained:theirs@{llm.url}/messages/{route}"
    assert scored(by) == pytest.approx([0.81, 0.19], abs=0.01)
    assert ScorerSettings(by=by).shareable is None
    llm.script = lambda call: Raw("{}", status=404)
    with pytest.raises(ServiceError, match="gave no score: HTTP 404"):
        scored(by)


def test_what_cannot_score_is_refused():
    with pytest.raises(InputError, match="not a sequence classifier"):
        scored(f"pretrained:{EmbeddingSettings().model}")
    with pytest.raises(ValidationError, match="ends in /classify or /rerank"):
        ScorerSettings(by="pretrained:theirs@http://127.0.0.1/v1")
