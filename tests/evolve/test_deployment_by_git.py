"""From GEPA's real engine to a commit, and back."""

import json

import pytest

from strop.release import decisions, tracking
from strop.release.follow import mlflow_prompts
from tests.evolve.scripts import (
    BODY,
    FRONT,
    RULE,
    commit_all,
    git,
    greetings,
    is_reflection,
    learns_the_rule,
    newest_branch,
    shown_text,
    write_rows,
    write_skill,
)
from tests.scripted_llm import Say


@pytest.fixture
def repo(llm, tmp_path, monkeypatch):
    monkeypatch.setenv("STROP_EVOLVE__SIMILARITY", "0")
    llm.script = learns_the_rule
    write_skill(tmp_path / "my repo")
    return tmp_path / "my repo"


def approved(strop, path, *options):
    result = strop("evolve", path, *options, "--json").json
    assert result["verdict"] == "better"
    assert strop("approve", result["proposal"]).code == 0
    return result["asset"]


def assert_rollback_restores(strop, repo, asset, name, before):
    assert strop("rollback", asset).code == 0
    branch = newest_branch(repo)
    assert git(repo, "show", f"{branch}:{name}").encode() == (repo / name).read_bytes() == before
    assert f"This reverts commit {git(repo, 'rev-parse', f'{branch}^').strip()}." in git(
        repo, "log", "-1", branch
    )


def test_a_skill_ends_with_its_missing_rule_in_a_commit_and_rollback_restores_the_bytes(
    repo, strop, store, tmp_path, monkeypatch
):
    monkeypatch.delenv("STROP_EVOLVE__SIMILARITY")
    name, before = "greeter/SKILL.md", (repo / "greeter/SKILL.md").read_bytes()
    (repo / ".gitignore").write_text("tools/\n")
    commit_all(repo)
    (repo / "tools").mkdir()
    (repo / "tools" / "check").write_text("grep -q Greeting greeter/SKILL.md")
    (repo / "staged.txt").write_text("work in progress")
    git(repo, "add", "staged.txt")
    asset = approved(
        strop, repo / name, "--examples", greetings(tmp_path), "--test-command", "sh tools/check"
    )

    branch = newest_branch(repo)
    assert git(repo, "show", f"{branch}:{name}") == f"{FRONT}\n{BODY}\n\n{RULE}\n"
    assert git(repo, "diff", "--name-only", "main", branch).split() == [name]
    message = git(repo, "log", "-1", branch)
    assert all(
        part in message for part in ("+100.0", "n=", "Tokens:", "Optimiser: gepa", "Passed: test command")
    )
    assert git(repo, "status", "--short", "--branch") == "## main\nA  staged.txt\n"
    client, prompt = tracking.connect(store), mlflow_prompts.prompt_name("default", asset)
    assert client.get_prompt_version_by_alias(prompt, "champion").template == f"{BODY}\n\n{RULE}"

    assert_rollback_restores(strop, repo, asset, name, before)
    assert client.get_prompt_version(prompt, 1).aliases == []
    commits = git(repo, "log", "--all", "--format=%H")
    store.query("update assets set deployed = null")
    decisions.reconcile(store)
    assert git(repo, "log", "--all", "--format=%H") == commits


def test_a_tool_description_is_evolved_beside_the_others(repo, llm, strop, tmp_path):
    def script(call):
        if is_reflection(call):
            assert "It called search, and needed read" in call.last
            return '<text name="read">Reads a file whose path is known.</text>'
        knows = "path is known" in json.dumps(call.body["tools"])
        return Say(tool_calls=[("read" if knows and "Open" in call.last else "search", {})])

    llm.script = script
    tools = [{"name": "search", "description": "Finds files."}, {"name": "read", "description": "Files."}]
    (repo / "tools.json").write_text(before := json.dumps(tools, indent=3))
    commit_all(repo)
    rows = [{"prompt": f"Open {n}.txt", "tool": "read"} for n in range(45)]
    rows += [{"prompt": f"Where is {n}?", "tool": "search"} for n in range(15)]
    asset = approved(strop, repo / "tools.json", "--examples", write_rows(tmp_path / "e.jsonl", rows))
    committed = git(repo, "show", f"{newest_branch(repo)}:tools.json")
    assert committed == before.replace('"Files."', '"Reads a file whose path is known."')
    assert_rollback_restores(strop, repo, asset, "tools.json", before.encode())


def test_a_prompt_section_is_evolved_and_its_rollback_reaches_a_merged_file(repo, strop, tmp_path):
    before = (
        f"# Role\r\n{'You staff the front desk. ' * 8}\r\n# Style\r\nBe brief.\r\n# End\r\nBye.\r\n".encode()
    )
    (repo / "system.md").write_bytes(before)
    commit_all(repo)
    asset = approved(strop, repo / "system.md", "--section", "Style", "--examples", greetings(tmp_path))
    git(repo, "merge", branch := newest_branch(repo))
    git(repo, "branch", "--delete", branch)
    assert (repo / "system.md").read_bytes() == before.replace(b"brief.", f"brief.\r\n\r\n{RULE}".encode())
    assert_rollback_restores(strop, repo, asset, "system.md", before)


def test_a_second_evolution_builds_on_the_unmerged_first_and_on_uncommitted_work(repo, llm, strop, tmp_path):
    def script(call):
        if is_reflection(call):
            return f"{shown_text(call)}\nSay OUT too."
        return "OVER and OUT" if "Say OUT" in call.text else "OVER"

    commit_all(repo)
    (skill := repo / "greeter/SKILL.md").write_text(edited := f"{FRONT}\n{BODY}\nMy own line.\n")
    approved(strop, skill, "--examples", greetings(tmp_path))
    first, llm.script = newest_branch(repo), script
    asset = approved(strop, skill, "--examples", greetings(tmp_path, expected="OUT"))
    (second,) = set(git(repo, "branch", "--contains", first).split()) - {first}
    assert git(repo, "show", f"{second}:greeter/SKILL.md") == f"{edited}\n{RULE}\nSay OUT too.\n"
    strop("rollback", asset)
    assert (git(repo, "diff", first, second), skill.read_text()) == ("", edited)


def test_a_file_outside_git_is_written_on_approval_and_restored_on_rollback(repo, strop, tmp_path):
    before = (skill := repo / "greeter/SKILL.md").read_bytes()
    asset = approved(strop, skill.parent, "--examples", greetings(tmp_path))
    assert skill.read_text() == f"{FRONT}\n{BODY}\n\n{RULE}\n"
    strop("rollback", asset)
    assert skill.read_bytes() == before
