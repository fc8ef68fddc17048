import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from strop.settings.section import Section

SourceName = Literal["reader", "entailment", "pretrained", "embedding", "grounding", "surface"]
Preset = Literal["auto", "accurate", "fast"]
Precision = Literal["int8", "float32", "bfloat16"]
FAST: tuple[SourceName, ...] = ("embedding", "grounding", "surface")


def scoring_route(url: str) -> str:
    if not re.fullmatch(r"https?://.+/(classify|rerank)", url):
        raise ValueError("a pretrained model's address starts with http, and ends in /classify or /rerank")
    return url


class EmbeddingSettings(Section):
    backend: Literal["local", "ollama", "openai"] = "local"
    """Where the embedder runs: in this process, or on a server at `url`."""
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A Hugging Face name, a folder, or the server's name for the model."""
    url: str | None = None
    """Ollama's address, or an OpenAI-compatible base URL ending in `/v1`."""
    api_key: SecretStr | None = None
    """Sent as a bearer token. It is never saved with a model."""


class ReaderSettings(Section):
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """A chat model that reads prompt and output together."""
    depths: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field((0.4, 0.6), min_length=1)
    """Which layers to keep, as shares of the model's depth. Deeper layers are never run."""
    prompt_tokens: int = Field(128, ge=16)
    """Of a longer prompt it reads the last question, and the passages nearest to that."""
    output_tokens: int = Field(192, ge=16)
    """A longer output is read at its start and end; the other sources see all of it."""


class LargeReaderSettings(ReaderSettings):
    model: str = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    """The chat model that reads close calls. With `""` there is none."""


class EntailmentSettings(Section):
    model: str = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
    """A classifier with the labels entailment, contradiction and neutral."""
    sentences: int = Field(4, ge=1)
    """How many of an answer's sentences it reads, the least supported first. `auto` may read only one."""


class PretrainedSettings(Section):
    model: str | None = None
    """A pretrained reward model, or any sequence classifier: a Hugging Face name, a folder, or its name at `url`."""
    url: Annotated[str, AfterValidator(scoring_route)] | None = None
    """A server's route that ends in `/classify` or `/rerank`. Without it, the model runs in this process."""
    api_key: SecretStr | None = None
    """Sent as a bearer token. It is never saved with a model."""
    tokens: int = Field(4096, ge=16)
    """The most that it reads in this process."""


class FeatureSettings(Section):
    preset: Preset = "auto"
    """`fast` uses counts and embeddings, and `accurate` adds small models. `auto` climbs as far as pays."""
    minutes: float = Field(10, gt=0)
    """How long `auto` may spend on reading labels and asking the judge, in one run."""
    judge: bool = True
    """Whether `auto` may ask your LLM about close calls. It never asks one that runs in this process."""
    sources: tuple[SourceName, ...] | None = Field(None, min_length=1)
    """Your own choice of sources, in place of the preset."""
    precision: Precision | None = None
    """The numbers that models compute with: `int8` on a processor with VNNI, and else `float32`, unless set."""
    embedding: EmbeddingSettings = EmbeddingSettings()
    reader: ReaderSettings = ReaderSettings()
    entailment: EntailmentSettings = EntailmentSettings()
    pretrained: PretrainedSettings = PretrainedSettings()
    large_reader: LargeReaderSettings = LargeReaderSettings()

    @property
    def climbs(self) -> bool:
        return self.preset == "auto" and not self.sources

    @property
    def chosen(self) -> tuple[SourceName, ...]:
        """The sources that read every text. `auto` may leave some of them out."""
        small: tuple[SourceName, ...] = () if self.preset == "fast" else ("reader", "entailment")
        own: tuple[SourceName, ...] = ("pretrained",) if self.pretrained.model else ()
        return self.sources or small + own + FAST

    @model_validator(mode="after")
    def _pretrained_is_named(self) -> Self:
        if not self.pretrained.model and (self.pretrained.url or "pretrained" in self.chosen):
            raise ValueError("features.pretrained.model must name the pretrained model")
        return self


class OriginWeights(Section):
    people: float = Field(1.0, gt=0)
    """The weight of a person's label."""
    checks: float = Field(1.0, gt=0)
    """The weight of a label from a programmatic check."""
    judge: float = Field(0.5, gt=0)
    """The weight of an LLM judge's label."""


class TrainSettings(Section):
    epochs: int = Field(40, ge=1)
    """The most passes over the training labels."""
    patience: int = Field(4, ge=1)
    """Stop after this many epochs without a better validation loss."""
    min_delta: float = Field(1e-4, ge=0)
    """The least fall in validation loss that counts as better."""
    learning_rate: float = Field(5e-3, gt=0)
    """Adam's step size."""
    members: int = Field(5, ge=2)
    """Networks in the ensemble. Their disagreement is the uncertainty."""
    width: int = Field(32, ge=4)
    """Units in each hidden layer."""
    penalties: tuple[float, ...] = Field((1.0, 5.0, 25.0), min_length=1)
    """Strengths of weight decay to search; validation loss picks one."""
    seed: int = 0
    """The same seed, labels and machine give the same model."""
    start_from: str | None = None
    """Another goal, whose champion this goal's model starts from."""
    weights: OriginWeights = OriginWeights()
