"""Commit a text to a branch of the user's repository, and revert it there.

Commits are built in an index of our own, so the user's working tree, index and HEAD are never touched.
"""

import hashlib
import logging
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from strop.errors import ServiceError
from strop.release import ledger
from strop.release.assets import Version
from strop.release.texts import Edit
from strop.release.verdict import Verdict
from strop.store import Store

log = logging.getLogger(__name__)

IDENTITY = {"NAME": "strop", "EMAIL": "strop@localhost"}


@dataclass(frozen=True)
class Branch:
    """Where a version will be committed. It is kept as `git` in the version's details."""

    root: str
    name: str
    base: str | None
    """An earlier champion's unmerged branch to build on, in place of HEAD."""
    on_disk: str
    """The digest of the working tree's file when the version was measured."""


def plan(path: Path, name: str, run_id: str, on_disk: bytes, base: Branch | None) -> Branch | None:
    """None for a file that is not in git."""
    root, plain = repository(path), re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")
    if root is None:
        return None
    return Branch(str(root), f"strop/{plain}-{run_id[:6]}", base.name if base else None, digest(on_disk))


def branch_of(version: Version | None) -> Branch | None:
    return Branch(**version.details["git"]) if version and "git" in version.details else None


def digest(content: bytes | None) -> str:
    return hashlib.sha256(content or b"").hexdigest()


def carry_out(store: Store, entry: ledger.Entry, branch: Branch, edit: Edit) -> None:
    if entry.event == "rollback":
        _revert(branch, edit.path, _trailer(branch), f"Rolled back by {entry.actor}. {entry.reason}")
    elif entry.proposal:
        commit(branch, edit, ledger.proposal(store, entry.proposal).verdict, entry.actor)


def commit(branch: Branch, edit: Edit, verdict: Verdict, approver: str | None = None) -> None:
    """Make the branch, with the evidence in its commit's message. One that exists is left as it is."""
    subject = f"Evolve {edit.path.relative_to(branch.root)}"
    approval = f"Approved-by: {approver}\n" if approver else ""
    _commit_edit(branch, edit, f"{subject}\n\n{_evidence(verdict)}\n\n{approval}{_trailer(branch)}\n")


def repository(path: Path) -> Path | None:
    """The root of the repository whose latest commit holds this file, if there is one."""
    try:
        run(path.parent, "cat-file", "-e", f"HEAD:./{path.name}")
        return Path(run(path.parent, "rev-parse", "--show-toplevel"))
    except ServiceError:
        return None


def run(folder: Path, *arguments: str, given: bytes = b"", env: dict[str, str] | None = None) -> str:
    # Run from a hook, these would point git at another repository or index.
    inherited = {
        n: v for n, v in os.environ.items() if n not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    command = ["git", "--literal-pathspecs", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, input=given, env=inherited | (env or {}), capture_output=True)
    except OSError as error:
        raise ServiceError(f"Could not run git: {error.strerror}. Install it.") from error
    if done.returncode:
        raise ServiceError(f"git {arguments[0]} failed in {folder}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).rstrip("\n")


def _trailer(branch: Branch) -> str:
    return f"Strop-Branch: {branch.name}"


def _evidence(verdict: Verdict) -> str:
    where = " on held-out examples" if verdict.outcome == "better" else ""
    lines = [f"{verdict.outcome.capitalize()}{where}: {verdict.reason}.", ""]
    lines += [f"Before: {verdict.incumbent.percent()}", f"After: {verdict.candidate.percent()}"]
    lines += [f"{name.capitalize()}: {value}" for name, value in verdict.notes.items()]
    lines += [f"{'Passed' if c.passed else 'Unsettled'}: {c.name} ({c.detail})" for c in verdict.constraints]
    return "\n".join(lines)


def _commit_edit(branch: Branch, edit: Edit, message: str) -> None:
    root, path = Path(branch.root), edit.path
    if _tip(root, branch.name):
        return
    parent = (branch.base and _tip(root, branch.base)) or run(root, "rev-parse", "HEAD")
    if (before := _blob(root, path, edit.before)) != _entry(root, parent, path)[1]:
        # Uncommitted work was what got measured. Its own commit lets the edit be reverted alone.
        parent = _commit(root, parent, path, before, f"Record {path.name} as it was measured\n")
    made = _commit(root, parent, path, _blob(root, path, edit.after), message)
    run(root, "update-ref", f"refs/heads/{branch.name}", made, "")
    log.warning("Committed to the branch %s of %s. Merge it to put it to use.", branch.name, root)


def _revert(branch: Branch, path: Path, trailer: str, reason: str) -> None:
    """Add the commit that `git revert` would. A branch that was merged and deleted starts again from HEAD."""
    root, name = Path(branch.root), branch.name
    last = _tip(root, name) or run(root, "rev-parse", "HEAD")
    if f"branch refs/heads/{name}" in run(root, "worktree", "list", "--porcelain").splitlines():
        # Moving a branch that is checked out would change what its working tree is compared with.
        name += "-revert"
        last = _tip(root, name) or last
    made = _mentioning(root, last, trailer)
    sentence = f"This reverts commit {made}."
    if not made or _mentioning(root, last, sentence):
        return
    if _entry(root, last, path) != _entry(root, made, path):
        log.warning("%s was changed again in git, so revert it yourself: git revert %s", path, made[:12])
        return
    message = (
        f'Revert "{run(root, "log", "-1", "--format=%s", made, "--")}"\n\n{sentence}\n\n{reason.strip()}\n'
    )
    revert = _commit(root, last, path, _entry(root, f"{made}^", path)[1], message)
    run(root, "update-ref", f"refs/heads/{name}", revert, _tip(root, name))
    log.warning("Reverted on the branch %s of %s.", name, root)


def _tip(root: Path, name: str) -> str:
    return run(root, "for-each-ref", "--format=%(objectname)", f"refs/heads/{name}")


def _mentioning(root: Path, start: str, words: str) -> str:
    return run(root, "log", "-1", "--format=%H", "--fixed-strings", f"--grep={words}", start, "--")


def _blob(root: Path, path: Path, content: bytes) -> str:
    return run(root, "hash-object", "-w", "--stdin", f"--path={path.relative_to(root)}", given=content)


def _entry(root: Path, commit: str, path: Path) -> tuple[str, str]:
    """The file's mode and blob in a commit."""
    fields = run(root, "ls-tree", commit, "--", str(path.relative_to(root))).split()
    return (fields[0], fields[2]) if fields else ("100644", "")


def _commit(root: Path, parent: str, path: Path, blob: str, message: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        env |= {
            f"GIT_{role}_{field}": value
            for role in ("AUTHOR", "COMMITTER")
            for field, value in IDENTITY.items()
        }
        run(root, "read-tree", parent, env=env)
        entry = (_entry(root, parent, path)[0], blob, path.relative_to(root).as_posix())
        run(root, "update-index", "--add", "--cacheinfo", *entry, env=env)
        tree = run(root, "write-tree", env=env)
        return run(root, "commit-tree", "--no-gpg-sign", tree, "-p", parent, given=message.encode(), env=env)
