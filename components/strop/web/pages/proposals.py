"""What the Releases page shows of a proposal, beyond its verdict."""

import difflib
from dataclasses import dataclass

import yaml

from strop.conversations import texts
from strop.errors import InputError
from strop.release import Estimate, Proposal, assets
from strop.store import Row, Store


@dataclass(frozen=True)
class Dossier:
    proposal: Proposal
    metrics: dict[str, Estimate]
    examples: list[Row]
    """Test pairs on which it and the champion differ: `prompt`, `better`, `worse` and `candidate_right`."""
    notes: str
    diff: list[str]
    path: str | None
    """The user's file that approving would change."""


def dossier(store: Store, proposal: Proposal) -> Dossier:
    notes = dict(proposal.verdict.notes)
    metrics, examples = {}, []
    if proposal.kind == "reward":
        metrics = {name: Estimate(**fields) for name, fields in notes.pop("metrics", {}).items()}
        examples = [row | change for change in notes.pop("changed", ()) for row in _pair(store, change)]
    version = assets.version(store, proposal.asset, proposal.version)
    return Dossier(
        proposal,
        metrics,
        examples,
        yaml.safe_dump(notes, allow_unicode=True, sort_keys=False) if notes else "",
        [] if proposal.kind == "reward" else _diff(store, proposal, version),
        version.details.get("path"),
    )


def _pair(store: Store, change: Row) -> list[Row]:
    """No row if its prompt has since been deleted."""
    ids = [int(change["first"]), int(change["second"])]
    try:
        (prompt, better), (_, worse) = texts.examples(store, ids if change["target"] > 0.5 else ids[::-1])
    except InputError:
        return []
    return [{"prompt": prompt, "better": better, "worse": worse}]


def _diff(store: Store, proposal: Proposal, version: assets.Version) -> list[str]:
    before = version.details.get("original", "")
    if proposal.champion is not None and "original" not in version.details:
        before = _readable(store, assets.version(store, proposal.asset, proposal.champion))
    return list(
        difflib.unified_diff(before.splitlines(), _readable(store, version).splitlines(), lineterm="")
    )[2:]


def _readable(store: Store, version: assets.Version) -> str:
    files = assets.read_files(store, version)
    return files["text"].decode() if "text" in files else "\n".join(file.decode() for file in files.values())
