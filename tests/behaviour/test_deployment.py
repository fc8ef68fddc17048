import os

import pytest

from strop.errors import InputError
from strop.release import assets, decisions, gate, ledger, tracking
from strop.release.texts import Edit, champion_text, register_text
from tests.release.versions import CLEAR_GAIN

ORIGINAL = b"\xef\xbb\xbfBe kind.\r\n"


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "SOUL.md"
    path.write_bytes(ORIGINAL)
    path.chmod(0o640)
    return path


def propose(store, path, line):
    before = path.read_bytes()
    with tracking.run(store, "test") as run_id:
        version = register_text(store, "soul", line, "", run_id, Edit(path, before, before + line.encode()))
    return gate.submit(store, version, assets.champions(store).get("soul"), CLEAR_GAIN).proposal


def test_approvals_write_through_a_link_and_rollbacks_restore_the_bytes(store, file, tmp_path):
    link = tmp_path / "link.md"
    link.symlink_to(file)
    for line in ("One.\n", "Two.\n"):
        decisions.approve(store, propose(store, link, line))
    assert (file.read_bytes(), champion_text(store, "soul")) == (ORIGINAL + b"One.\nTwo.\n", "Two.\n")
    decisions.rollback(store, "soul")
    assert file.read_bytes() == ORIGINAL + b"One.\n"
    decisions.rollback(store, "soul")
    assert (file.read_bytes(), file.stat().st_mode & 0o777, link.is_symlink()) == (ORIGINAL, 0o640, True)


def test_later_edits_by_the_user_are_never_overwritten(store, file, caplog):
    decisions.approve(store, propose(store, file, "One.\n"))
    file.write_bytes(b"Mine.\nOne.\nAlso mine.\n")
    decisions.rollback(store, "soul")
    assert file.read_bytes() == b"Mine.\nAlso mine.\n"

    decisions.approve(store, propose(store, file, "Two.\n"))
    file.write_bytes(b"Reworded Two.\n")
    decisions.rollback(store, "soul")
    assert file.read_bytes() == b"Reworded Two.\n"
    assert "has edits of your own" in caplog.text

    proposal = propose(store, file, "Three.\n")
    file.write_bytes(b"Changed again.\n")
    with pytest.raises(InputError, match="has changed since proposal"):
        decisions.approve(store, proposal)
    assert (file.read_bytes(), assets.champions(store)) == (b"Changed again.\n", {})


def test_a_patch_in_several_places_is_undone_around_the_users_edits_between_them(store, file):
    file.write_bytes(b"a\nb\nc\nd\ne\nf\n")
    with tracking.run(store, "test") as run_id:
        edit = Edit(file, file.read_bytes(), b"A\nb\nc\nd\nf\nnew\n")
        version = register_text(store, "soul", "new", "", run_id, edit)
    decisions.approve(store, gate.submit(store, version, None, CLEAR_GAIN).proposal)
    file.write_bytes(b"A\nb\nmine\nd\nf\nnew\nmine too\n")
    decisions.rollback(store, "soul")
    assert file.read_bytes() == b"a\nb\nmine\nd\ne\nf\nmine too\n"


def test_a_crash_at_any_step_of_a_promotion_leaves_the_file_whole_and_the_next_start_finishes(
    store, file, monkeypatch
):
    class Killed(BaseException):
        pass

    def die_at(name, after):
        real = os.replace

        def replace(source, destination):
            if after or destination.name != name:
                real(source, destination)
            if destination.name == name:
                raise Killed

        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(os, "replace", replace)
            decisions.reconcile(store)

    ledger.approve(store, propose(store, file, "One.\n"))
    die_at("SOUL.md", after=False)
    assert file.read_bytes() == ORIGINAL
    die_at("SOUL.md", after=True)
    assert file.read_bytes() == ORIGINAL + b"One.\n"
    # The write was never recorded, and must still be undone.
    decisions.rollback(store, "soul")
    assert (file.read_bytes(), list(file.parent.glob(".*"))) == (ORIGINAL, [])
