"""Where this home's servers listen, and how to sign in to them."""

import os
import re
import socket

from strop.errors import ServiceError
from strop.settings import Settings
from strop.store import key
from strop.web import password

HOST = "127.0.0.1"
USER = "strop"
# Below the range from which the system gives ports to outgoing connections.
SPARE_PORTS = range(20_000, 32_000)


def listen(
    settings: Settings, name: str, required: int | None = None, liked: int | None = None
) -> socket.socket:
    """Listen on the `required` port, or else on the one used last time unless something else took it."""
    record = settings.folder("stack") / f"{name}.port"
    spare = [SPARE_PORTS[key(settings.home, name, attempt) % len(SPARE_PORTS)] for attempt in range(20)]
    for port in [required] if required else filter(None, [last_port(settings, name), liked, *spare]):
        try:
            listener = socket.create_server((HOST, port), backlog=1024)
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            continue
        record.write_text(str(port))
        return listener
    raise ServiceError(f"The {name} server cannot use port {port}: {cause}. Free it, or set another.")


def last_port(settings: Settings, name: str) -> int | None:
    record = settings.folder("stack") / f"{name}.port"
    return int(record.read_text() or 0) if record.exists() else None


def url(settings: Settings, name: str) -> str:
    """The address of a server that has been started."""
    return f"http://{HOST}:{last_port(settings, name)}"


def mlflow_url(settings: Settings) -> str | None:
    """MLflow's address for a browser, with no credentials in it, if there is one."""
    if own := settings.stack.mlflow_url or own_mlflow():
        return without_credentials(own)
    return url(settings, "mlflow") if last_port(settings, "mlflow") else None


def own_mlflow() -> str | None:
    """The user's MLflow server. A database or folder of theirs still needs strop's server to show it."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    return uri if uri.startswith(("http", "databricks")) else None


def without_credentials(address: str) -> str:
    return re.sub(r"//[^/]*@", "//", address).rstrip("/")


def sign_in(settings: Settings) -> str:
    return f"{USER}:{password(settings)}"
