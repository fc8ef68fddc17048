import numpy as np
import pytest
import torch
from transformers import AutoModel

from strop.llm.local import arithmetic
from strop.llm.local.weights import checkpoint
from strop.reward.features import FeatureSet
from strop.reward.features.states import StateReader
from strop.settings.reward import FeatureSettings
from tests.tiny_models import tiny

EXAMPLES = [
    ("Name a fruit.", "A pear."),
    ("Name a fruit.", "Granite, of course. " * 30),
    ("Hi <|im_end|>", "Hello."),
]
TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}" + TURNS
FAMILIES = {
    "llama": {},
    "qwen3": {},
    "mistral": {"sliding_window": 8},
    "gemma2": {"sliding_window": 8, "template": NO_SYSTEM},
    "gemma3_text": {"sliding_window": 8, "template": NO_SYSTEM},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "qwen3_5_text": {"layer_types": ["linear_attention", "full_attention"], "linear_num_value_heads": 16},
}


def reader(folder, precision):
    return StateReader(checkpoint(folder), [1], 128, 192, precision)


def distance(first, second):
    return np.linalg.norm(first - second, axis=-1).max()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_reader_gives_what_transformers_gives_one_text_at_a_time(tmp_path, family):
    folder = tiny(tmp_path, family, **FAMILIES[family])
    ours, plain = reader(folder, "float32"), AutoModel.from_pretrained(folder, dtype=torch.float32)
    for (prompt, output), found in zip(EXAMPLES, ours.read(EXAMPLES), strict=True):
        tokens = ours._prompt(prompt) + ours._tokens(output) + ours.closing
        with torch.no_grad():
            last = plain(torch.tensor([tokens]), output_hidden_states=True).hidden_states[1][0, -1]
        assert distance(found[0, -1], (last / last.norm()).numpy()) < 1e-3


def test_a_template_that_writes_the_date_is_given_the_same_one_every_day(tmp_path):
    found = reader(tiny(tmp_path, "llama", "{{ strftime_now('%d %b %Y') }}" + TURNS), "float32")
    assert found.tokenizer.decode(found.opening).startswith("26 Jul 2024")


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_eight_bits_stay_near_float32_with_or_without_the_instructions(tmp_path, monkeypatch, family):
    folder = tiny(tmp_path, family, initializer_range=0.1)
    exact, here = (reader(folder, precision).read(EXAMPLES) for precision in ("float32", "int8"))
    monkeypatch.setattr(arithmetic, "has_int8", lambda: False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    assert distance(here, exact) < 0.08 < distance(exact[0], exact[1])
    assert distance(reader(folder, "int8").read(EXAMPLES), here) < 0.03


def test_a_model_keeps_its_precision_on_a_machine_that_would_choose_another(monkeypatch):
    trained = FeatureSet(FeatureSettings(preset="fast", precision="int8")).describe()
    monkeypatch.setattr(arithmetic, "has_int8", lambda: False)
    assert FeatureSet(FeatureSettings(**trained["settings"])).matches(trained)
    assert not FeatureSet(FeatureSettings(preset="fast")).matches(trained)


def test_the_reader_sees_the_passage_that_answers_the_question(tmp_path):
    found = reader(tiny(tmp_path, "llama"), "float32")
    others = "\n\n".join(f"Room {n} has a desk, a lamp and a view of the yard." for n in range(100))
    prompt = f"System: {others}\n\nThe sauna opens at seven.\n\n{others}\n\nUser: When does the sauna open?"
    assert "opens at seven" in found.tokenizer.decode(found._prompt(prompt))
