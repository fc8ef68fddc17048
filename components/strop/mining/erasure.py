"""Cut deleted conversations out of mining's reports and drafted cases. The rest of each file stays as it is."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import yaml

from strop.conversations import Erased, clipped
from strop.errors import InputError
from strop.llm import redact
from strop.mining.signals import QUOTE
from strop.store import Connection, Store

Gone = Callable[[str, str, str], bool]
"""Of a transcript's name, its source and its task."""


def note_folder(store: Store, folder: Path) -> None:
    store.query("insert into report_folders values (%s) on conflict do nothing", [str(folder.resolve())])


def unquote_reports(store: Store, connection: Connection, erased: Erased) -> int:
    """Returns how many files it changed."""
    folders = {Path(row["path"]) for row in connection.execute("select path from report_folders")}
    folders |= {
        store.settings.home / "reports",
        (store.settings.mining.folder or store.settings.home).expanduser(),
    }
    kinds = {"strop-failures-*.md": _report_without, "strop-cases-*.yaml": _drafts_without}
    files = {
        path.resolve(): cut for each in folders for name, cut in kinds.items() for path in each.glob(name)
    }
    if not files:
        return 0
    sql = "select content ->> 'name' as name, content ->> 'source' as source from transcripts"
    rows = connection.execute(f"{sql} where conversation_id = any(%s)", [erased.conversations], prepare=False)
    mined = {(_line(row["name"]), _file(row["source"])) for row in rows}
    tasks = {
        _line(each) for text in erased.named for each in (text, clipped(redact(text), QUOTE), redact(text))
    }

    def gone(name: str, source: str, task: str) -> bool:
        return name in erased.responses or (_line(name), _file(source)) in mined or _line(task) in tasks

    return sum(_rewrite(path, lambda text: cut(text, gone)) for path, cut in files.items())  # noqa: B023


def _rewrite(path: Path, change: Callable[[str], str]) -> bool:
    try:
        old = path.read_text(encoding="utf-8", errors="surrogateescape")
        if not (new := change(old)):
            path.unlink()
        elif new != old:
            partial = path.with_name(f".{path.name}.partial")
            partial.touch(0o600)
            partial.write_text(new, encoding="utf-8", errors="surrogateescape")
            partial.replace(path)
    except OSError as error:
        raise InputError(f"Cannot change {path}: {error.strerror}. So the deletion was not made.") from error
    return new != old


def _report_without(report: str, gone: Gone) -> str:
    head, *clusters = re.split(r"(?m)^(?=## )", report)
    left = []
    for cluster in clusters:
        heading, *sections = re.split(r"(?m)^(?=### )", cluster)
        kept = [
            section
            for section in sections
            if not gone(*(_unescaped(_field(section, name)) for name in ("", "Source", "Task")))
        ]
        if len(kept) < len(sections):
            # The cluster's cause is its first failure's, which a judge may have put in the caller's words.
            category, _, cause = heading[3:].partition("\n")[0].partition(": ")
            now = _field(kept[0], "Root cause") if kept else ""
            row = f"| {len(kept)} | {category} | {now} |\n" if kept else ""
            head = head.replace(f"| {len(sections)} | {category} | {cause} |\n", row, 1)
            heading = heading.replace(f": {cause}", f": {now}", 1) if kept else ""
        left.append("".join([heading, *kept]))
    return "".join([head, *left]) if any(left) or not clusters else ""


def _drafts_without(drafts: str, gone: Gone) -> str:
    def stays(written: str) -> bool:
        with suppress(yaml.YAMLError, TypeError, KeyError, ValueError):
            # The conversation is nearly all of a case, and takes long to parse.
            head = written.partition("\n  messages:")[0]
            (case,) = yaml.safe_load(head if "\n  source:" in head and "\n  prompt:" in head else written)
            named = str(case["source"])
            splits = [(named[: at.start()], named[at.end() :]) for at in re.finditer(" in ", named)]
            return not any(gone(name, source, str(case["prompt"])) for name, source in splits)
        return True

    head, *cases = re.split(r"(?m)^(?=- )", drafts)
    kept = list(filter(stays, cases))
    return "".join([head, *kept]) if kept or not cases else ""


def _field(section: str, name: str) -> str:
    """Without a name, the heading."""
    found = re.search(rf"(?m)^- \*\*{name}:\*\* (.*)" if name else r"### (.*)", section)
    return found[1] if found else ""


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)


def _line(text: str) -> str:
    return " ".join(text.split())


def _file(source: str) -> str:
    """Without its row, which moves as the file grows."""
    return re.sub(r":\d+$", "", _line(source))
