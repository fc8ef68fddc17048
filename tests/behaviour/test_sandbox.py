import socket

import psutil
import pytest

from strop.behaviour import sandbox as module
from strop.behaviour.sandbox import sandbox
from strop.errors import InputError, ServiceError


def bash(box, script, seconds=20):
    return box.execute(["bash", "-c", script], seconds, 1000)


def test_a_file_outside_cannot_be_read_or_written_even_through_a_link(tmp_path):
    outside = tmp_path / "diary.txt"
    outside.write_text("private")
    with sandbox() as box:
        done = bash(box, f"ln -s {outside} ~/link; cat {outside} ~/link; echo changed > {outside}")
        assert box.written() == {}
    assert (done.output, done.exit_code, outside.read_text()) == ("", 1, "private")


def test_a_server_on_loopback_is_out_of_reach():
    with socket.create_server(("127.0.0.1", 0)) as server, sandbox() as box:
        socket.create_connection(server.getsockname()).close()
        done = bash(box, f"echo hello > /dev/tcp/127.0.0.1/{server.getsockname()[1]}")
    assert "Connection refused" in done.errors


def test_the_home_and_the_environment_are_invented(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "secret")
    with sandbox() as box:
        assert bash(box, "echo ~ $MY_TOKEN; ls /home").output == "/home/user\nuser\n"


def test_each_case_starts_from_the_same_home_with_its_own_files():
    with sandbox({"project/given.txt": "given"}) as box:
        bash(box, "cat given.txt > ~/notes/new.md; rm -r ~/project")
        assert bash(box, "echo still works").output == "still works\n"
        assert box.written() == {"notes/new.md": "given"}
    assert not box.folder.exists()
    with sandbox() as box:
        assert bash(box, "ls README.md given.txt ~/notes/new.md").output == "README.md\n"


def test_time_and_output_are_limited_and_nothing_is_left_running():
    with sandbox() as box:
        assert bash(box, "sleep 987 & sleep 987", seconds=0.3).exit_code is None
        assert bash(box, "yes").output == "y\n" * 500 + "\n[cut]"
    assert not [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "987"]]


def test_without_a_sandbox_nothing_runs_and_the_remedy_is_given(tmp_path, monkeypatch):
    broken = tmp_path / "bwrap"
    broken.write_text("#!/bin/sh\necho 'bwrap: No permissions to create a new namespace' >&2; exit 1")
    broken.chmod(0o755)
    monkeypatch.setattr(module, "_bubblewrap", lambda: str(broken))
    with pytest.raises(ServiceError, match=r"No permissions.*user namespaces"), sandbox() as box:
        bash(box, "true")


def test_the_disk_is_bounded_in_all_and_a_full_one_can_be_cleared(monkeypatch):
    module.require_sandbox()
    monkeypatch.setattr(module, "ROOM", dict.fromkeys(module.ROOM, 2 * module.MB))
    fill = "for n in 1 2 3 4 5; do head -c 600K /dev/zero > {}/fill$n; done"
    with sandbox() as box:
        for place in ("~", "/tmp", "/dev/shm"):
            assert "No space left" in bash(box, fill.format(place)).errors
        for place in ("/", "/dev", "/etc", "/run", "/run/planted", "/home"):
            assert "Read-only" in bash(box, f"touch {place}/fill").errors
        assert sum(path.stat().st_size for path in box.folder.iterdir()) < 5 * module.MB
        assert bash(box, "rm ~/fill*; echo again > ~/notes/a").exit_code == 0
        assert box.written() == {"notes/a": "again\n"}


def test_what_a_command_wrote_before_its_time_ran_out_is_kept():
    with sandbox() as box:
        assert bash(box, "echo begun > /tmp/a; sleep 60", seconds=1).exit_code is None
        assert bash(box, "cat /tmp/a").output == "begun\n"


@pytest.mark.parametrize("name", ["project", "project/README.md/inside"])
def test_a_cases_file_that_clashes_with_the_homes_is_refused(name):
    with pytest.raises(InputError, match="clashes"), sandbox({name: "text"}):
        pass
