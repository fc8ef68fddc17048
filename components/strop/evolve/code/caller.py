"""Runs in the sandbox, with the user's Python: call one function, and print what came of it on the last line."""

import asyncio
import importlib
import inspect
import json
import sys
import traceback
from pathlib import Path
from typing import Any


def outcome(file: str, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    root = Path(file).parent
    while (root / "__init__.py").exists():
        root = root.parent
    sys.path.insert(0, str(root))
    parts = Path(file).relative_to(root).with_suffix("").parts
    found = getattr(importlib.import_module(".".join(parts).removesuffix(".__init__")), name)
    # A framework's decorator often leaves an object that holds the function.
    function = found if inspect.isfunction(found) else getattr(found, "fn", getattr(found, "func", found))
    try:
        value = function(**arguments)
        return {"expected": asyncio.run(value) if inspect.iscoroutine(value) else value}
    except Exception as error:
        return {"raises": type(error).__name__, "traceback": traceback.format_exc(-2)}


if __name__ == "__main__":
    sys.stdout.write(f"\n{json.dumps(outcome(**json.load(sys.stdin)), default=str)}\n")
