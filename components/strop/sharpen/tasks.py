"""Prompts to sharpen or measure on, with their checks: from a file, or from the store."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from strop.conversations import (
    Output,
    Prompt,
    Record,
    Split,
    read_entries,
    save,
    stored_prompt,
    unfit,
)
from strop.errors import InputError
from strop.llm import Message
from strop.scoring import CHECKS, Check
from strop.store import Store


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
    """The prompts of any file that `strop import` reads, each with its checks and the answer that it has."""
    return [
        checked(
            Task(request.prompt, request.checks, tuple(a.text for a in request.answers)), str(entry.place)
        )
        for entry in read_entries(path)
        for request in entry.requests()
    ]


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
