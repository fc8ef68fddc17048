"""The dated Markdown report, and cases drafted from its failures. Neither overwrites an earlier one."""

import json
import re
from collections.abc import Sequence
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from strop.errors import InputError
from strop.mining.clusters import Cluster

DRAFT_HEADER = "# Drafted by `strop mine`. Read each case, and tighten its validator, before relying on it.\n"
UNCHECKED = "# No agent has run these yet, so a failure may not happen again.\n"


def write_report(folder: Path, clusters: Sequence[Cluster], transcripts: int) -> Path:
    total, today = sum(len(found.failures) for found in clusters), date.today()
    lines = ["---", f"date: {today}", "tags: [strop, failures]", "---", "", f"# Agent failures, {today}", ""]
    lines += [f"{total} of {transcripts} transcripts look like failures.", ""]
    lines += ["| failures | category | root cause |", "| --- | --- | --- |"]
    lines += [f"| {len(c.failures)} | {c.category} | {_plain(c.root_cause)} |" for c in clusters]
    for found in clusters:
        lines += ["", f"## {found.category}: {_plain(found.root_cause)}"]
        for failure in found.failures:
            fields = {
                "Task": failure.task,
                "Failure": failure.failure,
                "Root cause": failure.root_cause,
                "Quote": failure.quote,
                "Source": failure.source,
                "Score": f"{failure.score:.2f} ({', '.join(failure.signals)})",
            }
            lines += ["", f"### {_plain(failure.transcript)}", ""]
            lines += [f"- **{name}:** {_plain(value)}" for name, value in fields.items()]
    return _write(folder, "failures", ".md", "\n".join(lines) + "\n")


def write_drafts(folder: Path, cases: Sequence[dict[str, Any]], checked: bool) -> Path:
    """A file that `strop bench` loads. No case refers to another, so that any one can be deleted."""
    apart = json.loads(json.dumps({"prompts": cases}))
    written = yaml.dump(apart, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)
    return _write(folder, "cases", ".yaml", f"{DRAFT_HEADER}{'' if checked else UNCHECKED}{written}")


def _plain(text: str) -> str:
    """One line that Markdown, and Obsidian's links, tags and templates, leave as text."""
    return re.sub(r"[\\`*_\[\]<>|#$%~&=!{}^]|:(?=//)", r"\\\g<0>", " ".join(text.split()))


def _write(folder: Path, what: str, suffix: str, text: str) -> Path:
    """Under today's name or, if that file holds anything else, the next free number."""
    content = text.encode()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        paths = (folder / f"strop-{what}-{date.today()}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
        path = next(path for path in paths if not path.exists() or path.read_bytes() == content)
        if not path.exists():
            path.touch(0o600)
            path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    return path
