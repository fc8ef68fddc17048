"""A skill that lacks one rule, and scripted models that can find it."""

import json
import re
import subprocess

from strop.behaviour.cases import Case, Validator

FRONT = "---\nname: greeter\ndescription:   'Greets people'  # kept as typed\n---\n"
BODY = "# Greeting\n\nGreet the visitor warmly by name.\n\n```sh\necho hello\n```"
RULE = "Always end with the word OVER."


def is_reflection(call):
    return "This is how it did:" in call.last


def shown_text(call):
    return re.search(r"<text>\n(.*?)\n</text>", call.last, re.S)[1]


def learns_the_rule(call):
    if is_reflection(call):
        return (
            f"<text>{shown_text(call)}\n\n{RULE}</text>" if "Expected OVER" in call.last else "<text></text>"
        )
    return "Hello. OVER" if RULE in call.text else "Hello."


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def greetings(folder, count=45, **fields):
    rows = [{"prompt": f"Greet visitor {n}."} | (fields or {"expected": "OVER"}) for n in range(count)]
    return write_rows(folder / "examples.jsonl", rows)


def write_skill(folder, name="greeter"):
    (folder / name).mkdir(parents=True)
    (folder / name / "SKILL.md").write_text(f"{FRONT}\n{BODY}\n")
    return folder / name / "SKILL.md"


def case(name, prompt, expected):
    return Case(id=name, prompt=prompt, validator=Validator(type="answer_contains", expected=expected))


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@localhost", *arguments]
    return subprocess.run(command, check=True, capture_output=True).stdout.decode()


def commit_all(folder):
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--no-gpg-sign", "-m", "Start")


def newest_branch(folder):
    return git(
        folder, "branch", "--list", "strop/*", "--format=%(refname:short)", "--sort=-committerdate"
    ).split()[0]
