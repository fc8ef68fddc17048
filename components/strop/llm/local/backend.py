"""A chat model that runs in this process, for when there is no server."""

import json
import re
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache, partial
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from strop.llm.chat import PromptTooLong, Reply, Request
from strop.llm.local.tokens import inert
from strop.llm.local.weights import checkpoint
from strop.llm.messages import Message, asked_calls
from strop.settings.chat import ChatSettings
from strop.store import key
from strop_prompts import render

if TYPE_CHECKING:
    from strop.llm.local.decoding import Decoder, Generation

TOOL_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
_preparing = threading.Lock()


@dataclass(frozen=True)
class Local:
    settings: ChatSettings

    def fingerprint(self) -> str:
        return checkpoint(self.settings.model).digest

    def submit(self, request: Request) -> Future[Reply]:
        with _preparing:
            from strop.llm.local.decoding import Generation

            tokenizer, decoder = _loaded(self.settings.model)
            prompt = self._prompt(tokenizer, request)
        context = min(self.settings.context, decoder.window)
        if len(prompt) >= context:
            raise PromptTooLong(
                f"The prompt has {len(prompt):,} tokens, and the context holds {context:,}. "
                "Shorten it, or raise chat.context if the model allows."
            )
        generation = Generation(
            prompt,
            max_tokens=min(request.max_tokens or context, context - len(prompt)),
            temperature=request.temperature or 0.0,
            random=np.random.default_rng(abs(key(prompt, request.sample))),
            done=Future(),
            result=partial(_reply, tokenizer, decoder.end_tokens, request),
        )
        decoder.submit(generation)
        return generation.done

    def _prompt(self, tokenizer: Any, request: Request) -> list[int]:
        messages = _tools_as_text(request)
        for message in messages:
            message["content"] = inert(tokenizer, message["content"])
        thinking = {} if self.settings.think is None else {"enable_thinking": self.settings.think}
        text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True, **thinking)
        return tokenizer.encode(text, add_special_tokens=False, verbose=False)


@cache
def _loaded(name: str) -> tuple[Any, "Decoder"]:
    from strop.llm.local.decoding import Decoder

    tokenizer, model = checkpoint(name).tokenizer(), checkpoint(name).language_model()
    ends = np.append(model.generation_config.eos_token_id or tokenizer.eos_token_id, tokenizer.eos_token_id)
    return tokenizer, Decoder(model, set(ends.tolist()))


def _tools_as_text(request: Request) -> list[Message]:
    """Small models' chat templates know nothing of tools, so these are spelled out in Hermes's format."""
    messages: list[Message] = []
    for message in request.messages:
        role, content = message["role"], message.get("content") or ""
        for call in asked_calls(message):
            function = {"name": call.name, "arguments": call.arguments}
            content += f"<tool_call>{json.dumps(function)}</tool_call>"
        if role == "tool":
            role, content = "user", f"<tool_response>{content}</tool_response>"
        messages.append({"role": "system" if role == "developer" else role, "content": content})
    if request.tools:
        system = messages.pop(0)["content"] if messages[0]["role"] == "system" else ""
        tools = [json.dumps(tool.get("function", tool)) for tool in request.tools]
        messages.insert(0, {"role": "system", "content": render("llm/tools", system=system, tools=tools)})
    return messages


def _reply(tokenizer: Any, end_tokens: set[int], request: Request, generation: "Generation") -> Reply:
    ended = generation.tokens[-1] in end_tokens
    text = tokenizer.decode(generation.tokens[: -1 if ended else None])
    functions = _functions(text) if request.tools else []
    return Reply(
        text=TOOL_CALL.sub("", text) if functions else text,
        finish="stop" if ended else "length",
        prompt_tokens=len(generation.prompt),
        completion_tokens=len(generation.tokens),
        tool_calls=asked_calls({"role": "assistant", "tool_calls": [{"function": f} for f in functions]}),
        logprob=fmean(generation.logprobs),
    )


def _functions(text: str) -> list[Any]:
    """The calls in a reply. One that is not valid JSON stays in the text, as it does on a server."""
    try:
        blocks = [json.loads(block) for block in TOOL_CALL.findall(text)]
    except ValueError:
        return []
    calls = [call for block in blocks for call in (block if isinstance(block, list) else [block])]
    return [call for call in calls if isinstance(call, dict) and isinstance(call.get("name"), str)]
