from pydantic import Field

from strop.settings.section import Section


class StackSettings(Section):
    prefect_port: int | None = Field(None, ge=1, le=65535)
    """The port of strop's own Prefect server. Without it, a free one is chosen once and kept."""
    mlflow_port: int | None = Field(None, ge=1, le=65535)
    """The port of strop's own MLflow server. Without it, a free one is chosen once and kept."""
    dask: str | None = Field(None, pattern=r"^(tcp|tls)://")
    """A Dask scheduler, such as `tls://host:8786`, that runs feature, generation and benchmark shards."""
