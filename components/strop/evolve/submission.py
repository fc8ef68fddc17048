"""What a change to a text starts from, and the one way in which it becomes a version at the gate."""

import difflib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from strop.behaviour import Case, Run
from strop.evolve.targets.reading import read_target
from strop.evolve.targets.target import Parts, Target
from strop.release import Evidence, Pair, assets, gate, git, offer_for_review, texts, tracking
from strop.store import Store


@dataclass(frozen=True)
class Start:
    name: str
    target: Target
    champion: int | None
    on_disk: bytes | None = None
    """Given for a text that goes to a branch if its file is in git. Any other is written to its file."""
    unmerged: git.Branch | None = None


def starting_point(
    store: Store, path: Path, section: str | None = None, kind: type[Target] | None = None
) -> Start:
    """The file as it is or, while the champion's branch is still unmerged, as the champion has it."""
    target = read_target(path, section, kind)
    on_disk, champion = target.source.encode(), assets.champion(store, target.name)
    start = Start(target.name, target, champion.number if champion else None, on_disk)
    branch, edit = git.branch_of(champion), champion and texts.version_edit(store, champion)
    if branch and edit and branch.on_disk == git.digest(on_disk):
        return replace(start, target=replace(target, source=edit.after.decode()), unmerged=branch)
    return start


def submit_text(
    store: Store,
    start: Start,
    parts: Parts,
    evidence: Evidence,
    pairs: Sequence[Pair[Case, Run]],
    command: str,
    facts: dict[str, Any],
) -> gate.Attempt:
    """Register the text with these parts, and take it to the gate. The user's file waits for approval."""
    import mlflow

    target = start.target
    if target.is_program:
        store = store.changed(gate={"approval": "manual"})
    details: dict[str, Any] = {"kind": target.kind}
    if scorer := store.settings.scorer.shareable:
        details["scorer"] = scorer
    if optimiser := evidence.notes.get("optimiser"):
        details["optimiser"] = optimiser
    with tracking.run(store, f"{command} {start.name}") as run_id:
        if start.on_disk and (
            branch := git.plan(target.path, start.name, run_id, start.on_disk, start.unmerged)
        ):
            details["git"] = asdict(branch)
        new, old = target.text(parts), target.text(target.parts)
        version = texts.register_text(store, start.name, new, old, run_id, target.edit(parts), details)
        attempt = gate.submit(store, version, start.champion, evidence)
        mlflow.log_params(evidence.notes | facts | {"kind": target.kind})
        mlflow.log_text(diff(target, parts), "patch.diff")
    if not evidence.verified:
        answers = {
            pair.example.prompt.text: (pair.example.prompt, pair.incumbent, pair.candidate) for pair in pairs
        }
        names = f"{start.name} starting text", f"{start.name} version {version.number}"
        offer_for_review(store, answers.values(), names)
    return attempt


def diff(target: Target, parts: Parts) -> str:
    """The change to the file, in the form that `patch` takes."""
    before, after = target.source.splitlines(True), target.written(parts).splitlines(True)
    lines = difflib.unified_diff(before, after, str(target.path), str(target.path))
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
