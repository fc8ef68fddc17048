"""The process in which the user's function runs, so that one that hangs or crashes can be ended."""

import asyncio
import functools
import importlib
import importlib.util
import inspect
import json
import site
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any


def load(place: str, name: str) -> Callable[..., Any]:
    if place.endswith(".py"):
        sys.path.insert(0, str(Path(place).parent))
        spec = importlib.util.spec_from_file_location("strop_own_scorer", place)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    else:
        module = importlib.import_module(place)
    function = getattr(module, name)
    inspect.signature(function).bind("messages", "output")
    return function


def source_files(function: Callable[..., Any], loaded: set[str]) -> list[str]:
    """The function's own file, and those of the modules that it loaded, installed libraries aside."""
    installed = (sys.prefix, sys.base_prefix, site.getusersitepackages())
    files = {name: getattr(sys.modules[name], "__file__", None) for name in sys.modules.keys() - loaded}
    home = getattr(function, "__module__", None)
    own = [file for name, file in files.items() if file and (name == home or not file.startswith(installed))]
    return sorted(file for file in own if Path(file).is_file())


def main(descriptor: str, place: str, name: str) -> None:
    channel, before = Connection(int(descriptor)), set(sys.modules)

    def reply(work: Callable[[], Any]) -> None:
        try:
            # NumPy's and torch's numbers become Python's.
            message = json.dumps({"result": work()}, default=_number)
        except (Exception, SystemExit) as error:
            message = json.dumps({"error": f"{type(error).__name__}: {error}"})
        channel.send_bytes(message.encode())

    def call(asked: dict[str, Any]) -> Any:
        result = load_once()(asked["messages"], asked["output"])
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    load_once = functools.cache(lambda: load(place, name))
    reply(lambda: source_files(load_once(), before))
    with suppress(EOFError, ConnectionError):
        while True:
            reply(functools.partial(call, json.loads(channel.recv_bytes())))


def _number(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else repr(value)


if __name__ == "__main__":
    main(*sys.argv[1:])
