"""The user's own scorer: a Python function, a command, a pretrained model or an HTTP address."""

import hashlib
import json
import logging
import os
import shlex
import shutil
import subprocess
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from strop.errors import InputError
from strop.scoring.function import Function, end, overdue
from strop.scoring.judge import NoVerdict
from strop.scoring.pretrained import Pretrained
from strop.scoring.scorer import Answer, EachAlone, Identity, Question, Score, Scorer
from strop.settings.scorer import COMMAND, PRETRAINED, ScorerSettings, pretrained

log = logging.getLogger(__name__)
Ask = Callable[[dict[str, Any]], Any]
MAX_FEEDBACK = 4000

_loading = threading.Lock()
_loaded: dict[tuple[str, ScorerSettings], tuple[Scorer[Question, Answer], Sequence[Path], list[int]]] = {}


def own_scorer(settings: ScorerSettings, by: str | None = None) -> Scorer[Question, Answer]:
    """The scorer that `by` names, or else `scorer.by`. It is loaded again once its files have changed."""
    if not (by := by or settings.by):
        raise InputError("There is no scorer of your own. Give --by FILE.py:FUNCTION, or set scorer.by.")
    if by.startswith(PRETRAINED):
        return Pretrained(pretrained(by))
    with _loading:
        known = _loaded.get((by, settings))
        if not known or _stamps(known[1]) != known[2]:
            name, ask, files = _connect(by, settings)
            code = b"\0".join([*(path.read_bytes() for path in files), settings.revision.encode()])
            identity = Identity("own", name, hashlib.sha256(code).hexdigest()[:12])
            scorer = EachAlone(identity, partial(_rate, name, ask, set()), settings.parallel)
            known = _loaded[by, settings] = scorer, files, _stamps(files)
        return known[0]


def _connect(by: str, settings: ScorerSettings) -> tuple[str, Ask, Sequence[Path]]:
    """Its name, which holds no secret; how to ask it; and the files that hold its code."""
    if by.startswith(("http://", "https://")):
        parts = urlsplit(by)
        return parts.netloc.rpartition("@")[2] + parts.path, partial(_post, by, settings.timeout), ()
    if by.startswith(COMMAND):
        program, *arguments = shlex.split(by.removeprefix(COMMAND))
        if not (found := shutil.which(program)):
            raise InputError(f"The scorer's program {program} is not there, or is not executable.")
        files = [Path(word) for word in (found, *arguments) if os.path.isfile(word)]  # noqa: PTH113
        name = " ".join(path.name for path in files)
        return name, partial(_run, [found, *arguments], settings.timeout), files
    place, _, name = by.rpartition(":")
    function = Function(place, name, settings)
    return f"{Path(place).name}:{name}", function, function.files


def _rate(name: str, ask: Ask, warned: set[str], question: Question, answer: Answer) -> Score:
    try:
        value, feedback = _read(ask({"messages": list(question.chat()), "output": answer.text}))
    except NoVerdict as error:
        reason = f"The scorer {name} gave no score: {error}."
        if (kind := str(error)[:20]) not in warned:
            warned.add(kind)
            log.warning("%s Such answers are set aside.", reason)
        value, feedback = None, reason
    return Score(value, feedback=feedback[:MAX_FEEDBACK].replace("\0", "").encode(errors="replace").decode())


def _read(result: Any) -> tuple[float, str]:
    match result:
        case {"score": value, **rest}:
            feedback = rest.get("feedback") or ""
        case [value, str(feedback)]:
            pass
        case value:
            feedback = ""
    if value is None:
        raise NoVerdict(str(feedback) or "it returned nothing")
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise NoVerdict(f"it returned {str(result)[:100]!r}, which is not a bool or a number from 0 to 1")
    return float(value), str(feedback)


def _run(command: Sequence[str], seconds: float, asked: dict[str, Any]) -> Any:
    pipe = subprocess.PIPE
    try:
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        ) as process:
            try:
                printed, errors = process.communicate(json.dumps(asked).encode(), seconds)
            finally:
                end(process)
    except subprocess.TimeoutExpired:
        raise overdue(seconds) from None
    except OSError as error:
        raise InputError(f"Cannot run the scorer {command[0]}: {error.strerror}.") from error
    if process.returncode:
        raise NoVerdict(
            f"it exited with {process.returncode} {errors.decode(errors='replace').strip()[-300:]}"
        )
    return _parsed(printed)


def _post(url: str, seconds: float, asked: dict[str, Any]) -> Any:
    import requests

    try:
        response = requests.post(url, json=asked, timeout=seconds)
    except requests.Timeout:
        raise overdue(seconds) from None
    except requests.RequestException as error:
        # The error's own text would show the address, which may hold a secret.
        raise NoVerdict(f"it could not be reached ({type(error).__name__})") from None
    if not response.ok:
        raise NoVerdict(f"it answered HTTP {response.status_code}")
    return _parsed(response.content)


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        raise NoVerdict(f"it gave {content[:100].decode(errors='replace')!r}, which is not JSON") from None


def _stamps(files: Sequence[Path]) -> list[int]:
    return [path.stat().st_mtime_ns if path.exists() else 0 for path in files]
