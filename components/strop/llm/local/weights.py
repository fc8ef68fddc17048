"""Pretrained models that run in this process: where they are, what they are, and how they load."""

import hashlib
import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from strop.errors import ServiceError

FILES = ["*.json", "model*.safetensors", "?_*/model.safetensors", "*.txt", "*.jinja", "tokenizer.model"]


@dataclass(frozen=True)
class Checkpoint:
    folder: Path

    @cached_property
    def digest(self) -> str:
        """Changes when the weights do. It samples them, since hashing gigabytes would slow every start."""
        digest = hashlib.sha256((self.folder / "config.json").read_bytes())
        for path in sorted(self.folder.glob("*.safetensors")):
            size = path.stat().st_size
            with path.open("rb") as file:
                for offset in range(0, size, max(1, size // 512)):
                    file.seek(offset)
                    digest.update(file.read(1024))
        return digest.hexdigest()[:16]

    def config(self, name: str = "config.json") -> Any:
        """One of the model's JSON files; empty if it has none of that name."""
        path = self.folder / name
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}

    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(self.folder)

    def backbone(self) -> Any:
        from transformers import AutoModel

        return AutoModel.from_pretrained(self.folder, **_loading()).to(device()).eval()

    def language_model(self) -> Any:
        from transformers import AutoModelForCausalLM

        return AutoModelForCausalLM.from_pretrained(self.folder, **_loading()).to(device()).eval()

    def sentence_model(self) -> Any:
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(str(self.folder), device=device(), model_kwargs=_loading()).eval()


def _loading() -> dict[str, Any]:
    """Quieten transformers, and give the options that every model loads with."""
    import torch
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()
    # bfloat16 is about three times faster where the hardware has it, and ten times slower elsewhere.
    native = torch.cuda.is_available() or torch.cpu.get_capabilities().get("avx512_bf16")
    return {"dtype": torch.bfloat16 if native else torch.float32, "use_safetensors": True}


def device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


@cache
def checkpoint(name: str) -> Checkpoint:
    """A folder, or a Hugging Face model. The network is used only when the model is not cached."""
    if Path(name).expanduser().is_dir():
        return Checkpoint(Path(name).expanduser())

    from huggingface_hub import snapshot_download, try_to_load_from_cache

    if isinstance(config := try_to_load_from_cache(name, "config.json"), str):
        cached = Checkpoint(Path(config).parent)
        shards = cached.config("model.safetensors.index.json").get("weight_map", {}).values()
        needed = {"tokenizer_config.json", *(shards or ["model.safetensors"])}
        needed |= {
            f"{m['path']}/model.safetensors"
            for m in cached.config("modules.json")
            if m["type"].endswith("Dense")
        }
        if all((cached.folder / file).exists() for file in needed):
            return cached
    try:
        return Checkpoint(Path(snapshot_download(name, allow_patterns=FILES)))
    except Exception as error:
        raise ServiceError(
            f"Could not download the model {name}: {str(error).splitlines()[0]} "
            "Check the name and the network, or give a folder that holds the model."
        ) from error
