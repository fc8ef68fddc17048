import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer
from transformers import LlamaConfig, LlamaModel

from strop.llm.local.weights import checkpoint
from strop.reward.features.embedding import unit
from strop.reward.features.local_embedder import LocalEmbedder
from strop.settings.reward import EmbeddingSettings

DEFAULT = EmbeddingSettings().model
TEXTS = ["Hello", "The red fox ran past the hen house at dawn.", "Wie spät ist es? 3.5 hours late"]


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("decoder"), checkpoint(DEFAULT).tokenizer()
    torch.manual_seed(0)
    LlamaModel(
        LlamaConfig(
            vocab_size=len(tokenizer),
            hidden_size=64,
            intermediate_size=64,
            num_hidden_layers=1,
            num_attention_heads=2,
        )
    ).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def agreement(folder):
    theirs = SentenceTransformer(str(folder)).encode(TEXTS, normalize_embeddings=True)
    return (unit(LocalEmbedder(str(folder)).encode(TEXTS)) * theirs).sum(1).min()


def test_the_default_embedder_keeps_the_identity_that_stored_models_name():
    assert LocalEmbedder(DEFAULT).identity == f"embedding/1 {checkpoint(DEFAULT).digest} mean"
    assert agreement(checkpoint(DEFAULT).folder) > 0.999


@pytest.mark.parametrize(
    ("pooling", "prefix", "dense"),
    [
        ({"pooling_mode": "lasttoken"}, "", False),
        ({"pooling_mode": "cls"}, "", False),
        ({}, "search document: ", False),
        ({"include_prompt": False}, "search document: ", False),
        ({}, "", True),
    ],
)
def test_other_recipes_match_sentence_transformers_under_an_identity_of_their_own(
    decoder, tmp_path, pooling, prefix, dense
):
    last = pooling.get("pooling_mode") == "lasttoken"
    base, width = (decoder, 64) if last else (checkpoint(DEFAULT).folder, 384)
    steps = [Transformer(str(base)), Pooling(width, **pooling), *[Dense(width, 32)] * dense]
    SentenceTransformer(modules=steps, prompts={"own": prefix}, default_prompt_name="own").save(
        str(tmp_path), create_model_card=False
    )
    assert agreement(tmp_path) > 0.999
    assert not LocalEmbedder(str(tmp_path)).identity.endswith(" mean")


def test_e5_gets_the_prefix_that_its_files_leave_out():
    name = "intfloat/e5-small-v2"
    theirs = SentenceTransformer(str(checkpoint(name).folder)).encode(
        TEXTS, prompt="query: ", normalize_embeddings=True
    )
    assert (unit(LocalEmbedder(name, "float32").encode(TEXTS)) * theirs).sum(1).min() > 0.9999
