from typing import Annotated, Literal

from pydantic import Field, SecretStr

from strop.settings.section import Section

SourceName = Literal["reader", "embedding", "surface"]
PRESETS: dict[str, tuple[SourceName, ...]] = {
    "accurate": ("reader", "embedding", "surface"),
    "fast": ("embedding", "surface"),
}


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
    """A Llama-like chat model that reads prompt and output together."""
    depths: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field((0.4, 0.6), min_length=1)
    """Which layers to keep, as shares of the model's depth. Deeper layers are never run."""
    prompt_tokens: int = Field(128, ge=16)
    """A longer prompt is cut around its last question."""
    output_tokens: int = Field(192, ge=16)
    """A longer output is read at its start and end; the other sources see all of it."""


class FeatureSettings(Section):
    preset: Literal["accurate", "fast"] = "accurate"
    """`accurate` uses all three sources; `fast` leaves out the reader."""
    sources: tuple[SourceName, ...] | None = Field(None, min_length=1)
    """Your own choice among `reader`, `embedding` and `surface`, in place of the preset."""
    embedding: EmbeddingSettings = EmbeddingSettings()
    reader: ReaderSettings = ReaderSettings()

    @property
    def chosen(self) -> tuple[SourceName, ...]:
        return self.sources or PRESETS[self.preset]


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
