"""Carry the ledger's promotions and rollbacks of texts out to the user's files.

`assets.deployed` is the last ledger entry carried out. Each is safe to repeat, so a crash only delays it.
"""

import logging
import os
import shutil
from difflib import SequenceMatcher
from pathlib import Path

from strop.errors import InputError, ServiceError, StropError
from strop.release import assets, ledger
from strop.release.follow import git
from strop.release.texts import Edit, version_edit
from strop.store import Store

log = logging.getLogger(__name__)

WAITING = f"""{ledger.ENTRIES} where kind = 'text' and event in ('promotion', 'rollback')
              and ledger.id > coalesce(deployed, 0) order by ledger.id"""


def follow_texts(store: Store) -> None:
    """Carry out each waiting entry, in every goal. One that fails holds up only its own asset."""
    if not store.query(WAITING):
        return
    stuck: dict[int, StropError] = {}
    with store.exclusive("deployment"):
        for row in store.query(WAITING):
            entry = ledger.Entry(**row)
            scoped = store.changed(goal=entry.goal)
            asset_id = assets.asset_id(scoped, entry.asset)
            if asset_id in stuck:
                continue
            try:
                _carry_out(scoped, entry)
            except StropError as error:
                stuck[asset_id] = error
            else:
                store.query("update assets set deployed = %s where id = %s", [entry.id, asset_id])
    if stuck:
        raise ServiceError(" ".join(map(str, stuck.values())))


def check_unedited(store: Store, proposal_id: int) -> None:
    """Refuse to approve an edit to a file that is no longer the one that was measured."""
    proposal = ledger.proposal(store, proposal_id)
    store = store.changed(goal=proposal.goal)
    version = assets.version(store, proposal.asset, proposal.version)
    edit, branch = version_edit(store, version), git.branch_of(version)
    if edit and branch and git.digest(_content(edit.path)) == branch.on_disk:
        return
    if edit and proposal.status == "pending" and _content(edit.path) not in (edit.before, edit.after):
        raise InputError(
            f"{edit.path} has changed since proposal {proposal_id} was measured, so it was left alone. "
            "Run the comparison again."
        )


def backup_path(store: Store, name: str, number: int) -> Path:
    """Where the file is copied before this version is written to it."""
    return (
        store.settings.folder("originals") / f"{assets.registered_name(store.settings.goal, name)}.{number}"
    )


def _carry_out(store: Store, entry: ledger.Entry) -> None:
    version = assets.version(store, entry.asset, entry.version)
    edit, branch = version_edit(store, version), git.branch_of(version)
    if edit and branch:
        # Once the branch is merged the agent reads the text, so a rollback must reach the file too.
        if entry.event == "rollback" and git.digest(_content(edit.path)) != branch.on_disk:
            _write(backup_path(store, entry.asset, entry.version), edit.before)
            _edit_file(store, entry, edit)
        git.carry_out(store, entry, branch, edit)
    elif edit:
        _edit_file(store, entry, edit)


def _edit_file(store: Store, entry: ledger.Entry, edit: Edit) -> None:
    current, backup = _content(edit.path), backup_path(store, entry.asset, entry.version)
    if entry.event == "promotion":
        _write(backup, edit.before)
        wanted = edit.after if current in (edit.before, edit.after) else None
    else:
        wanted = None if current is None else _undone(edit, current)
    if wanted is None:
        log.warning(
            "%s has edits of your own, so the %s of %s version %s left it alone. The original is in %s.",
            *(edit.path, entry.event, entry.asset, entry.version, backup),
        )
    elif wanted != current:
        _write(edit.path, wanted)


def _undone(edit: Edit, current: bytes) -> bytes | None:
    """The file without the edit and with all the user's later ones; None if they touch the same lines."""
    if current in (edit.before, edit.after):
        return edit.before
    # A three-way merge. git's would also refuse a line added right after the patch, which is the usual edit.
    before, after, lines = (text.splitlines(keepends=True) for text in (edit.before, edit.after, current))
    untouched = SequenceMatcher(None, after, lines, autojunk=False).get_matching_blocks()[:-1]
    for change, start, end, *old in SequenceMatcher(None, after, before, autojunk=False).get_opcodes()[::-1]:
        if change != "equal":
            # Lines that the edit removed go back only between their old neighbours, and so never twice.
            first, last = (start - 1, end + 1) if start == end else (start, end)
            shift = next((b - a for a, b, size in untouched if a <= first and last <= a + size), None)
            if shift is None:
                return None
            lines[start + shift : end + shift] = before[slice(*old)]
    return b"".join(lines)


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes() if path.exists() else None
    except OSError as error:
        raise ServiceError(f"Could not read {path}: {error.strerror}. Every command tries again.") from error


def _write(path: Path, content: bytes) -> None:
    """Readers see the old file or the new, never a part. A draft left by a crash is replaced next time."""
    draft = path.with_name(f".{path.name}.strop")
    try:
        draft.unlink(missing_ok=True)
        draft.touch(0o600, exist_ok=False)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise ServiceError(f"Could not write {path}: {error.strerror}. Every command tries again.") from error
