"""Pretrained models that run in this process: where they are, what they are, and how they load."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from strop.errors import ServiceError
from strop.settings.reward import Precision

log = logging.getLogger(__name__)
LARGE_BYTES = 2e8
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

    def backbone(self, precision: Precision | None = None, layers: int | None = None) -> Any:
        """Without its head and, if `layers` is given, without the layers after those."""
        from transformers import AutoModel

        from strop.llm.local.packed import Int8Llama

        model = AutoModel.from_pretrained(self.folder, **_loading(precision))
        if layers and hasattr(model, "layers"):
            model.layers = model.layers[:layers]
        return (
            Int8Llama(model)
            if precision == "int8" and Int8Llama.takes(model.config)
            else _placed(model, precision)
        )

    def classifier(self, precision: Precision) -> Any:
        from transformers import AutoModelForSequenceClassification

        return _placed(
            AutoModelForSequenceClassification.from_pretrained(self.folder, **_loading(precision)), precision
        )

    def language_model(self) -> Any:
        from transformers import AutoModelForCausalLM

        return _placed(AutoModelForCausalLM.from_pretrained(self.folder, **_loading(None)), None)

    def sentence_model(self, precision: Precision | None) -> Any:
        from sentence_transformers import SentenceTransformer

        return _placed(
            SentenceTransformer(str(self.folder), device="cpu", model_kwargs=_loading(precision)), precision
        )


def _loading(precision: Precision | None) -> dict[str, Any]:
    """Quieten transformers, and give the options that every model loads with."""
    import torch
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()
    # bfloat16 is about three times faster where the hardware has it, and ten times slower elsewhere.
    native = torch.cuda.is_available() or torch.cpu.get_capabilities().get("avx512_bf16")
    return {
        "dtype": "auto" if precision else torch.bfloat16 if native else torch.float32,
        "use_safetensors": True,
    }


def _placed(model: Any, precision: Precision | None) -> Any:
    """Without a precision, a model keeps the floats that suit this machine."""
    from strop.llm.local.arithmetic import prepared

    return prepared(model, precision) if precision else model.to(device()).eval()


def device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


@cache
def checkpoint(name: str) -> Checkpoint:
    """A folder, or a Hugging Face model. The network is used only when the model is not cached."""
    if found := downloaded(name):
        return found
    from huggingface_hub import snapshot_download

    with _fetching(name):
        files = snapshot_download(name, allow_patterns=FILES, dry_run=True)
        if (size := sum(file.file_size or 0 for file in files if file.will_download)) > LARGE_BYTES:
            log.warning("Downloading %s, which is %.1f GB. That is done once.", name, size / 1e9)
        return Checkpoint(Path(snapshot_download(name, allow_patterns=FILES)))


def downloaded(name: str) -> Checkpoint | None:
    if Path(name).expanduser().is_dir():
        return Checkpoint(Path(name).expanduser())

    from huggingface_hub import try_to_load_from_cache

    with _fetching(name):
        config = try_to_load_from_cache(name, "config.json")
    if not isinstance(config, str):
        return None
    cached = Checkpoint(Path(config).parent)
    shards = cached.config("model.safetensors.index.json").get("weight_map", {}).values()
    needed = {"tokenizer_config.json", *(shards or ["model.safetensors"])}
    needed |= {
        f"{m['path']}/model.safetensors" for m in cached.config("modules.json") if m["type"].endswith("Dense")
    }
    return cached if all((cached.folder / file).exists() for file in needed) else None


def model_config(name: str) -> dict[str, Any]:
    """A model's sizes, without downloading its weights."""
    from huggingface_hub import hf_hub_download

    with _fetching(name):
        return (downloaded(name) or Checkpoint(Path(hf_hub_download(name, "config.json")).parent)).config()


@contextmanager
def _fetching(name: str) -> Iterator[None]:
    try:
        yield
    except ServiceError:
        raise
    except Exception as error:
        raise ServiceError(
            f"Could not download the model {name}: {str(error).splitlines()[0]} "
            "Check the name and the network, or give a folder that holds the model."
        ) from error
