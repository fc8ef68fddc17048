"""Models of real architectures with a few random weights, saved as a checkpoint is."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from strop.llm.local.weights import checkpoint
from strop.settings.reward import ReaderSettings

SIZES = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "initializer_range": 0.2,
}


def tiny(folder, family, template=None, kind=AutoModelForCausalLM, **sizes):
    tokenizer = checkpoint(ReaderSettings().model).tokenizer()
    tokenizer.chat_template = template or tokenizer.chat_template
    tokens = {"vocab_size": len(tokenizer), "eos_token_id": 2, "pad_token_id": 0, "bos_token_id": 1}
    torch.manual_seed(0)
    kind.from_config(AutoConfig.for_model(family, **SIZES | tokens | sizes)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
