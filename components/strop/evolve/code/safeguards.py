"""What a rewritten function must keep, and may not begin to do. These spare a reviewer; the sandbox is the wall."""

import ast
import re
from collections import Counter
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef
HARMLESS_MODULES = re.compile(
    r"base64|bisect|calendar|collections|copy|csv|datetime|decimal|difflib|fractions|functools|hashlib|heapq|html"
    r"|itertools|json|math|re|shlex|statistics|string|textwrap|typing|unicodedata|zoneinfo"
)
# With these, code could end the tests early, or change them while they run.
REACHES_OUT = re.compile(
    r"_?exit|quit|SystemExit|abort|kill\w*|eval|exec\w*|globals|vars|[gs]etattr|modules|_getframe|pytest|unittest"
    r"|sys|os|builtins|__(?!name__)\w+__"
)
CATCHES_ALL = {"Exception", "BaseException"}


def broken_promises(old: str, new: str, module: str) -> Iterator[str]:
    (before,), body = ast.parse(old).body, ast.parse(new).body
    assert isinstance(before, Function)
    name = before.name
    if len(body) != 1 or not isinstance(after := body[0], Function):
        yield f"{name} must stay one function"
        return
    if _signature(after) != _signature(before):
        yield f"the signature of {name} must stay as it is"
    for lost in _duties(before) - _duties(after):
        yield f"{name} no longer {lost}"
    if any(duty.removeprefix("catches ") in CATCHES_ALL for duty in _duties(after) - _duties(before)):
        yield f"{name} would hide every error"
    for imported in sorted(_imports(after) - _imports(ast.parse(module))):
        if not HARMLESS_MODULES.fullmatch(imported):
            yield f"{name} may not begin to import {imported}"
    for used in sorted(_names(after) - _names(before)):
        if REACHES_OUT.fullmatch(used) and used not in _imports(ast.parse(module)):
            yield f"{name} may not begin to use {used}"


def _signature(function: Function) -> tuple[object, ...]:
    written = [function.args, function.returns, *function.decorator_list]
    return type(function), function.name, *(part and ast.dump(part) for part in written)


def _duties(function: Function) -> Counter[str]:
    """The errors that it raises and catches, its cleaning up, and its registrations."""
    found: Counter[str] = Counter()
    for node in ast.walk(function):
        match node:
            case ast.Raise(exc=ast.Call(func=error) | error):
                found[f"raises {ast.unparse(error) if error else 'again'}"] += 1
            case ast.ExceptHandler(type=caught):
                kinds = caught.elts if isinstance(caught, ast.Tuple) else [caught]
                found.update(f"catches {ast.unparse(kind) if kind else 'BaseException'}" for kind in kinds)
            case ast.Try(finalbody=[_, *_]):
                found["has its finally clause"] += 1
            case ast.Call(func=called) if "register" in ast.unparse(called).lower():
                found[f"calls {ast.unparse(node)}"] += 1
    return found


def _imports(tree: ast.AST) -> set[str]:
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found.add("." * node.level + (node.module or "").partition(".")[0])
    return found


def _names(tree: ast.AST) -> set[str]:
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.alias: "name", ast.FunctionDef: "name"}
    return {getattr(node, fields[type(node)]) for node in ast.walk(tree) if type(node) in fields}
