"""What an evolution starts from, and how its finalist becomes a version at the gate."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.evolve.comparison import Tested, changes
from strop.evolve.targets import Parts, Target, parse_target, read_target
from strop.release import assets, gate, texts, tracking
from strop.release.follow import git
from strop.release.verdict import Evidence
from strop.store import Store


@dataclass(frozen=True)
class Start:
    target: Target
    on_disk: bytes
    champion: int | None
    unmerged: git.Branch | None = None


def starting_point(store: Store, path: Path, section: str | None = None) -> Start:
    """The file as it is or, while the champion's branch is still unmerged, as the champion has it."""
    target = read_target(path, section)
    on_disk, champion = target.source.encode(), assets.champion(store, target.name)
    if champion is None:
        return Start(target, on_disk, None)
    branch, edit = git.branch_of(champion), texts.version_edit(store, champion)
    if branch and edit and branch.on_disk == git.digest(on_disk):
        return Start(
            parse_target(target.path, edit.after.decode(), section), on_disk, champion.number, branch
        )
    return Start(target, on_disk, champion.number)


def submit(
    store: Store,
    start: Start,
    finalist: Parts,
    evidence: Evidence,
    tested: Sequence[Tested],
    counts: dict[str, int],
) -> gate.Attempt:
    import mlflow

    target, optimiser = start.target, store.settings.evolve.optimiser
    edit = texts.Edit(target.path, target.source.encode(), target.written(finalist).encode())
    with tracking.run(store, f"evolve {target.name}") as run_id:
        mlflow.log_params({"optimiser": optimiser, "kind": target.kind} | counts)
        tracking.log_estimates(
            {f"{name}_change": found.difference for name, found in changes(tested).items()}
        )
        branch = git.plan(target.path, target.name, run_id, start.on_disk, start.unmerged)
        details = {"optimiser": optimiser, "kind": target.kind} | ({"git": asdict(branch)} if branch else {})
        new, old = target.text(finalist), target.text(target.parts)
        version = texts.register_text(store, target.name, new, old, run_id, edit, details)
    if not evidence.verified:
        _offer_for_blind_review(store, version, tested)
    return gate.submit(store, version, start.champion, evidence)


def _offer_for_blind_review(store: Store, version: assets.Version, tested: Sequence[Tested]) -> None:
    """Stored without labels, both answers to each test task come up on the Compare page."""
    old, new = (f"{version.asset.name} {which}" for which in ("starting text", f"version {version.number}"))
    records = [
        Record(Prompt.of(each.case.prompt), (Output(each.before.answer, old), Output(each.after.answer, new)))
        for each in tested
        if each.before.answer != each.after.answer
    ]
    save(store, records)
