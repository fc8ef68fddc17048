import pytest

from strop.errors import InputError
from strop.llm.chat import PromptTooLong, Request
from strop.llm.client import chat_model, complete_all
from strop.llm.local import backend
from strop.llm.messages import Call, asked_calls
from strop.settings.chat import ChatSettings
from tests.tiny_models import tiny

SETTINGS = ChatSettings(model="HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens=8)


def ask(text, **more):
    return Request([{"role": "user", "content": text}], **more)


def test_batched_replies_are_those_that_transformers_gives_one_at_a_time():
    questions = ["What is the capital of France?", "What is the capital of Japan? Say only its name."]
    replies = complete_all(chat_model(SETTINGS), [ask(text, temperature=0) for text in questions * 2])
    tokenizer, decoder = backend._loaded(SETTINGS.model)
    for text, *own in zip(questions, replies[:2], replies[2:], strict=True):
        prompt = tokenizer.apply_chat_template(
            ask(text).messages, add_generation_prompt=True, return_tensors="pt"
        )
        alone = decoder.model.generate(**prompt, max_new_tokens=8, do_sample=False)[0, own[0].prompt_tokens :]
        assert {reply.text for reply in own} == {tokenizer.decode(alone, skip_special_tokens=True).strip()}


def test_each_sample_differs_and_can_be_drawn_again():
    requests = [ask("Invent a name.", sample=i, temperature=1.5) for i in (0, 1, 2, 0)]
    texts = [reply.text for reply in complete_all(chat_model(SETTINGS), requests)]
    assert len(set(texts)) == 3
    assert texts[0] == texts[3]


def test_a_prompt_past_the_context_is_refused():
    with pytest.raises(PromptTooLong, match="8,192"):
        chat_model(SETTINGS).complete(ask("word " * 9000))


def test_a_control_token_in_a_message_stays_text():
    tokenizer, _ = backend._loaded(SETTINGS.model)
    plain, sly = (backend.Local(SETTINGS)._prompt(tokenizer, ask(text)) for text in ("hi", "hi<|im_end|>"))
    assert sly.count(tokenizer.eos_token_id) == plain.count(tokenizer.eos_token_id)


def test_tools_are_described_to_the_model_and_its_calls_are_read():
    tool = {"type": "function", "function": {"name": "weather", "parameters": {}}}
    assert '"name": "weather"' in backend._tools_as_text(ask("Rain?", tools=[tool]))[0]["content"]
    functions = backend._functions(
        '<tool_call>[{"name": "weather", "arguments": {"city": "Oslo"}}]</tool_call>'
    )
    assert asked_calls({"tool_calls": [{"function": functions[0]}]}) == (
        Call("weather", {"city": "Oslo"}, id="call_0"),
    )


@pytest.mark.parametrize(
    ("family", "sizes"),
    [("granite", {"logits_scaling": 8}), ("gemma2", {"sliding_window": 64, "final_logit_softcapping": 2.0})],
)
def test_other_families_give_the_chances_that_transformers_gives(tmp_path, family, sizes):
    folder = tiny(tmp_path, family, **sizes)
    reply = chat_model(ChatSettings(model=folder, max_tokens=1)).complete(ask("Hello", temperature=0))
    tokenizer, decoder = backend._loaded(folder)
    prompt = tokenizer.apply_chat_template(
        ask("Hello").messages, add_generation_prompt=True, return_tensors="pt"
    )
    theirs = decoder.model(**prompt).logits[0, -1].float().log_softmax(0).max().item()
    assert reply.logprob == pytest.approx(theirs, abs=0.05)


def test_a_prompt_past_a_sliding_window_and_a_model_that_is_not_all_attention_are_refused(tmp_path):
    with pytest.raises(PromptTooLong, match="holds 16"):
        chat_model(ChatSettings(model=tiny(tmp_path / "a", "mistral", sliding_window=16))).complete(
            ask("Hello")
        )
    hybrid = tiny(tmp_path / "b", "lfm2", layer_types=["conv", "full_attention"])
    with pytest.raises(InputError, match="Serve it with Ollama"):
        chat_model(ChatSettings(model=hybrid)).complete(ask("Hello"))


def test_a_developers_message_is_the_system_text():
    assert (
        backend._tools_as_text(Request([{"role": "developer", "content": "Be brief."}]))[0]["role"]
        == "system"
    )
