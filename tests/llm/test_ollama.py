import shutil

import pytest
import requests

from strop.conversations.records import Prompt
from strop.errors import ServiceError
from strop.llm.chat import PromptTooLong, Request
from strop.llm.client import chat_model
from strop.settings import Settings
from strop.sharpen.models import Models
from strop.sharpen.policy import Policy
from strop.sharpen.sharpening import sharpen
from tests.real_ollama import CHATML, create, serving

# One thread, because llama.cpp's threads spin while they wait for each other on a busy machine.
PARAMETERS = {"stop": ["<|im_end|>"], "num_thread": 1}


def test_a_real_ollama_sharpens_refuses_a_long_prompt_and_shows_a_changed_model(tmp_path):
    with serving(tmp_path) as url:
        create(url, "small", "HuggingFaceTB/SmolLM2-135M-Instruct", template=CHATML, parameters=PARAMETERS)
        chat = {"backend": "ollama", "url": url, "model": "small", "context": 256, "max_tokens": 24}
        settings = Settings(home=tmp_path, chat=chat | {"temperature": 0})
        model, prompt = (
            chat_model(settings.chat),
            Prompt("What is the capital of France? Answer in one sentence."),
        )

        result = sharpen(prompt, Policy("logprob", 2), Models(settings))
        assert "Paris" in result.output
        assert result.winner.logprob < 0 < result.tokens
        assert model.complete(Request(prompt.chat(), max_tokens=2)).finish == "length"
        with pytest.raises(PromptTooLong):
            model.complete(Request(Prompt("one two three " * 120).chat()))

        before = model.identity
        requests.post(f"{url}/api/create", json={"model": "small", "from": "small", "system": "Be terse."})
        assert chat_model(settings.chat).identity != before
        with pytest.raises(ServiceError, match="ollama pull absent"):
            _ = chat_model(settings.chat, "absent").identity
    shutil.rmtree(tmp_path / ".ollama")
