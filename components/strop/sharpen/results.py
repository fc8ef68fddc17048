"""Sharpen under the goal's champions and settings, and keep the results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from psycopg.types.json import Jsonb

from strop.conversations import Output, Prompt, Record, save
from strop.errors import InputError
from strop.llm import Message, concurrently
from strop.release import assets
from strop.reward import READING
from strop.scoring import parse_checks
from strop.sharpen.candidates import Candidate
from strop.sharpen.models import Models
from strop.sharpen.policy import Policy, mode_policy, stored_policy
from strop.sharpen.sharpening import Sharpening, sharpen
from strop.sharpen.tasks import Task, checked, save_tasks
from strop.sharpen.templates import Exemplar
from strop.store import Row, Store, key

if TYPE_CHECKING:
    from strop.reward import RewardModel

STORED = ("text", "source", "model", "score", "failure", "review", "tokens", "seconds", "sent")


def sharpen_prompt(
    store: Store,
    reward: "RewardModel | None",
    prompt: str | Sequence[Message],
    output: str | Sequence[str] | None = None,
    checks: Sequence[Any] = (),
) -> Sharpening:
    """One text or conversation. `output` is the answer to beat, or several answers to compare."""
    outputs = (output,) if isinstance(output, str) else tuple(output or ())
    task = checked(Task(Prompt.of(prompt), parse_checks(checks, "The prompt"), outputs), "Cannot sharpen")
    (result,) = sharpen_all(Models(store.settings, reward, store), [task])
    if result.winner.failure:
        raise InputError(result.reason)
    return result


def sharpen_all(models: Models, tasks: Sequence[Task]) -> Iterator[Sharpening]:
    """Results in order. Each is stored as it finishes, so a run that is stopped resumes where it was."""
    store, settings = models.store, models.settings.sharpen
    assert store
    number = assets.champions(store).get(assets.POLICY.name) if settings.mode == "policy" else None
    policy = mode_policy(settings, stored_policy(store, number) if number else None)
    if settings.mode == "compare_mrq" and any(len(task.outputs) < 2 for task in tasks):
        raise InputError("compare_mrq ranks answers that you give. Give each prompt at least two.")
    reward = models.reward.version if models.reward else None
    versions: dict[str, Any] = {"reward": reward, "policy": number, "chat": _identities(models, policy)}
    if policy.selector == "own" or (policy.selector in (None, "reward") and models.settings.scorer.by):
        versions["scorer"] = str(models.scorer("own", policy.scorer).identity)
    similar = None
    if settings.similar and policy.steps:
        from strop.sharpen.similar import similar_answers

        similar = similar_answers(store, settings.similar)
    if settings.log_results:
        save_tasks(store, tasks)
    chat = models.settings.chat
    recipe = (policy, versions, chat.max_tokens, chat.temperature, settings.review_tokens, settings.rubric)

    def work(task: Task) -> Sharpening:
        with READING:
            examples = similar(task.prompt) if similar else []
        prompt_id = task.prompt.id(store.goal_id)
        identifier = key(prompt_id, task.outputs, task.checks, examples, settings.preferences, *recipe)
        if settings.skip_if_completed and settings.replay and (done := _stored(store, identifier)):
            return done
        result = sharpen(task, policy, models, examples=examples)
        if settings.save_improved and result.improved:
            save_outputs(store, task.prompt, [result.candidates[0], result.winner])
        # One that could not be scored is tried again next time.
        if settings.log_results and result.winner.score is not None:
            _log(store, identifier, prompt_id, result, versions, examples)
        return result

    return concurrently(work, tasks, chat.concurrency)


def save_outputs(store: Store, prompt: Prompt, candidates: Sequence[Candidate]) -> None:
    """With no label: which of them is better is for people or checks to say."""
    save(store, [Record(prompt, tuple(Output(c.text, c.source) for c in candidates if not c.failure))])


def _identities(models: Models, policy: Policy) -> list[str]:
    """Those of the LLMs that will be called."""
    names = {step.model for step in policy.steps}
    if models.settings.sharpen.mode != "compare_mrq":
        names.add(None)
    if policy.selector == "judge":
        names.add(models.settings.chat.judge_model)
    return sorted({models.model(name).identity for name in names})


def _log(
    store: Store,
    identifier: int,
    prompt_id: int,
    result: Sharpening,
    versions: dict[str, Any],
    examples: Sequence[Exemplar],
) -> None:
    rows = []
    for position, candidate in enumerate(result.candidates):
        sent = [_without(examples, m) for m in candidate.sent] if store.settings.sharpen.save_context else []
        rows.append(
            asdict(replace(candidate, sent=sent)) | {"sharpening_id": identifier, "position": position}
        )
    summary = (result.chosen, result.selector, result.reason, result.tokens, result.seconds, Jsonb(versions))
    with store.transaction() as connection:
        connection.execute("delete from sharpenings where id = %s", [identifier])
        added = connection.execute(
            "insert into sharpenings values (%s, %s, %s, %s, %s, %s, %s, %s) on conflict do nothing",
            [identifier, prompt_id, *summary],
        )
        if added.rowcount:
            connection.execute(
                "insert into candidates select * from jsonb_populate_recordset(null::candidates, %s)",
                [Jsonb(rows)],
            )


def _without(examples: Sequence[Exemplar], message: Mapping[str, Any]) -> Mapping[str, Any]:
    """Other prompts' texts are left out, so that deleting those prompts leaves no copy here."""
    content = message["content"]
    for text in (text for example in examples for text in vars(example).values()):
        content = content.replace(text, "[…]", 1)
    return dict(message) | {"content": content}


def _stored(store: Store, identifier: int) -> Sharpening | None:
    rows = store.query(
        """select s.*, (select jsonb_agg(c order by position) from candidates c where sharpening_id = s.id) as found
           from sharpenings s where id = %s""",
        [identifier],
    )
    if not rows:
        return None
    row = rows[0]
    candidates = tuple(Candidate(**{name: found[name] for name in STORED}) for found in row["found"])
    return Sharpening(
        candidates, row["winner"], row["selector"], row["reason"], row["tokens"], row["seconds"]
    )


def picked_winners(store: Store) -> list[Row]:
    """For each prompt, the latest candidate that beat the original answer."""
    sql = """select distinct on (p.id) p.text, p.messages, p.split, candidate as chosen, original as rejected,
                    'picked by ' || selector as origin
             from sharpening_results s join prompts p on p.id = prompt_id
             where winner = 'candidate' and original_score is not null and goal_id = %s
               and not exists (select from outputs o where o.prompt_id = p.id and text = candidate and not enabled)
             order by p.id, s.created_at desc"""
    return store.query(sql, [store.goal_id])
