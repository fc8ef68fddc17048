"""Prompts to sharpen or measure on, with their checks: from a file, or from the store."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from strop.conversations import (
    OTHER_NAMES,
    Output,
    Prompt,
    Record,
    Split,
    cells,
    chat_messages,
    read_rows,
    save,
    stored_prompt,
    unfit,
)
from strop.errors import InputError
from strop.llm import Message
from strop.scoring import CHECKS, Check, parse_checks
from strop.store import Store

COLUMNS = ("prompt", "question", "messages", "output", "checks", "group", "agent")


@dataclass(frozen=True)
class Task:
    prompt: Prompt
    checks: tuple[Check, ...] = ()
    outputs: tuple[str, ...] = ()
    """Answers that it already has. The first is the original."""
    group_id: int = 0
    """Known once it is stored."""

    @property
    def text(self) -> str:
        return self.prompt.text

    def chat(self) -> Sequence[Message]:
        return self.prompt.chat()


def read_tasks(path: Path) -> list[Task]:
    """Rows of `prompt`, and perhaps `output`, `checks`, `group` and `agent`."""
    tasks = []
    for number, given in read_rows(path, COLUMNS):
        where = f"{path}, row {number}"
        # `answer` is left out: beside a question it is often the right answer, not one to refine.
        row = {OTHER_NAMES.get(name, name): cell for name, cell in given.items() if name != "answer"}
        row = {name: cell for name, cell in row.items() if not cells.blank(cell)}
        if "prompt" not in row:
            raise InputError(f"{where}: it has no prompt. Its columns are {', '.join(given)[:200]}.")
        group, agent = (cells.text(row.get(name, "")).strip() for name in ("group", "agent"))
        prompt = Prompt.of(chat_messages(row["prompt"]) or cells.text(row["prompt"]), group or None, agent)
        outputs = (cells.text(row["output"]),) if "output" in row else ()
        tasks.append(checked(Task(prompt, parse_checks(row.get("checks", ()), where), outputs), where))
    if not tasks:
        raise InputError(f"{path} has no rows.")
    return tasks


def checked(task: Task, where: str) -> Task:
    """Refuse a task that could not be stored, before any tokens are spent on it."""
    if reason := unfit(Record(task.prompt, tuple(map(Output, task.outputs)), checks=task.checks)):
        raise InputError(f"{where}: {reason}.")
    return task


def save_tasks(store: Store, tasks: Sequence[Task]) -> None:
    """Store prompts and their checks. New checks replace a prompt's earlier ones."""
    with store.transaction() as connection:
        saved = save(store, [Record(task.prompt, checks=task.checks) for task in tasks], connection)
        for position, reason in saved.set_aside.items():
            raise InputError(f"The prompt {tasks[position].prompt.text[:60]!r} cannot be stored: {reason}.")


def stored_tasks(
    store: Store,
    split: Split | None = None,
    agent: str | None = None,
    limit: int | None = None,
    checkable: bool = False,
) -> list[Task]:
    """The goal's prompts, the same ones every time, each with its enabled outputs from the highest Elo down."""
    rows = store.query(
        """select p.*, c.checks,
                  array(select text from outputs where prompt_id = p.id and enabled and text <> ''
                        order by elo desc nulls last, created_at, id) as outputs
           from prompts p left join checks c on c.prompt_id = p.id
           where goal_id = %(goal)s and (%(split)s::text is null or split = %(split)s)
             and (%(agent)s::text is null or agent = %(agent)s) and (not %(checkable)s or c.checks is not null)
           order by p.id limit %(limit)s""",
        {"goal": store.goal_id, "split": split, "agent": agent, "limit": limit, "checkable": checkable},
    )
    return [
        Task(
            stored_prompt(row),
            CHECKS.validate_python(row["checks"] or ()),
            tuple(row["outputs"]),
            row["group_id"],
        )
        for row in rows
    ]
