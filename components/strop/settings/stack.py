from pydantic import Field, SecretStr

from strop.settings.section import Section


class StackSettings(Section):
    prefect_port: int | None = Field(None, ge=1, le=65535)
    """The port of strop's own Prefect server. Without it, a free one is chosen once and kept."""
    mlflow_port: int | None = Field(None, ge=1, le=65535)
    """The port of strop's own MLflow server. Without it, a free one is chosen once and kept."""
    password: SecretStr | None = Field(None, min_length=12)
    """For the review pages, Prefect and MLflow. Without it, one is made and kept in `stack/password`."""
    mlflow_url: str | None = None
    """MLflow's address as a browser reaches it, for links, when that is not where strop reaches it."""
    pages_url: str | None = None
    """The address of strop's pages as a browser reaches them, for links, when that is not where they listen."""
    dask: str | None = Field(None, pattern=r"^(tcp|tls)://")
    """A Dask scheduler, such as `tls://host:8786`, that runs feature, generation and benchmark shards."""
