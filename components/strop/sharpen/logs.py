"""Pairs from logs alone: a second answer to a logged request, and a scorer's or a judge's verdict on the two."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from psycopg.errors import ForeignKeyViolation

from strop.conversations import Logged, Output, Record, logged, question_of, save
from strop.errors import InputError, ServiceError, StropError
from strop.labels import count_labels
from strop.llm import PromptTooLong, concurrently, redact, resent
from strop.progress import progress
from strop.release import GIVE_UP_AFTER
from strop.scoring import Scorer, judge
from strop.settings.chat import LOCAL_MODEL
from strop.sharpen.callers import CallerTask
from strop.sharpen.candidates import Candidate, generate
from strop.sharpen.models import Models
from strop.store import Store

SOURCE = "second answer"
BATCH = 50
CUT_SHORT = ("length", "stopped")


def unasked(store: Store, limit: int | None) -> list[Logged]:
    """A fair draw of whole answers that can be asked for again, one for each question that has no stored prompt."""
    # The draw changes as labels grow, so that requests which cannot be used never fill it for good.
    drawn = logged(store, limit=limit, sample=True, seed=count_labels(store), per_group=1, unasked=True)
    return list(filter(askable, drawn))


def askable(response: Logged) -> bool:
    """Whether it is a whole answer to more than a greeting, and another could stand in for it."""
    whole = response.replayable and response.finish not in CUT_SHORT
    return whole and not (question_of(response.messages).slight or _task(response).closed())


def second_answer(store: Store, response: Logged) -> str | None:
    """Ask the LLM again, and store both answers without a label. None if it gave no other whole answer."""
    record = _sampled(_models(store), response)
    _keep(store, record)
    return record.outputs[1].text if len(record.outputs) > 1 else None


def label_logs(store: Store) -> dict[str, int]:
    """Go on until there are enough new pairs, and count what became of the requests. Each is stored as it ends."""
    settings, models = store.settings, _models(store)
    scorer = models.scorer("own", grading=True) if settings.scorer.by else None

    def label(response: Logged) -> str | StropError:
        try:
            record = _sampled(models, response)
            if paired := len(record.outputs) > 1:
                record = _scored(scorer, response, record) if scorer else _judged(models, response, record)
        except InputError:
            raise
        except StropError as error:
            return error
        _keep(store, record if record.preferred != "tie" else replace(record, preferred=None))
        return {"tie": "ties", None: "no_verdict" if paired else "no_other_answer"}.get(
            record.preferred, "pairs"
        )

    waiting, counts = unasked(store, settings.sharpen.logged_requests), Counter[str]()
    batches = [waiting[start : start + BATCH] for start in range(0, len(waiting), BATCH)]
    for batch in progress(batches, "Labelling logged requests", len(batches)):
        ends = list(concurrently(label, batch, settings.chat.concurrency))
        _stop_if_broken(ends)
        counts.update(end if isinstance(end, str) else "failed" for end in ends)
        if counts["pairs"] >= settings.sharpen.logged_pairs:
            break
    names = ("pairs", "ties", "no_other_answer", "no_verdict", "failed")
    return {"requests": counts.total()} | {name: counts[name] for name in names}


def _models(store: Store) -> Models:
    """Without the store, so that no reply is recorded where deleting its conversation would not find it."""
    if not store.settings.chat.configured:
        raise InputError("Second answers must come from your own LLM. Set chat.url and chat.model.")
    return Models(store.settings)


def _task(response: Logged) -> CallerTask:
    return CallerTask(
        response.prompt,
        messages=response.sent,
        options=response.options,
        protocol="ollama" if response.protocol == "ollama" else "openai",
    )


def _model_name(models: Models, response: Logged) -> str:
    """The model that answered, if it is on this server. An imported log may name one that is not."""
    chat = models.settings.chat
    here = chat.kind != "local" and (response.source == "served" or chat.model == LOCAL_MODEL)
    return response.model if here and response.model else chat.model


def _sampled(models: Models, response: Logged) -> Record:
    task, name = _task(response), _model_name(models, response)
    changes = {"temperature": models.settings.chat.temperature} if task.greedy else {}
    request = resent(task.messages, task.options, task.protocol, changes=changes, sample=1)
    again = generate(models.model(name), name, request, task)
    other = not again.failure and again.text.split() != response.output.text.split()
    return Record(task.prompt, (response.output, *[Output(again.text, name)] * other), source=SOURCE)


def _scored(scorer: Scorer[CallerTask, Candidate], response: Logged, record: Record) -> Record:
    scores = scorer.score(_task(response), [Candidate(output.text) for output in record.outputs])
    a, b = (score.value for score in scores)
    if a is None or b is None:
        return record
    record = replace(record, origin="checks", rater=scorer.identity.name)
    return replace(record, preferred="a" if a > b else "b" if b > a else "tie")


def _judged(models: Models, response: Logged, record: Record) -> Record:
    model = models.model(models.settings.chat.judge_model or _model_name(models, response))
    prompt, a, b = map(redact, (record.prompt.text, *(output.text for output in record.outputs)))
    try:
        found = judge.compare(model, prompt, a, b, models.settings.sharpen.rubric)
    except (judge.NoVerdict, PromptTooLong):
        return record
    return replace(record, preferred=found.preferred, origin="judge", rater=model.identity)


def _keep(store: Store, record: Record) -> None:
    # Its conversation may have been deleted meanwhile.
    with suppress(ForeignKeyViolation):
        save(store, [record])


def _stop_if_broken(ends: Sequence[str | StropError]) -> None:
    last = ends[-GIVE_UP_AFTER:]
    if all(isinstance(end, StropError) for end in last):
        raise ServiceError(f"{len(last)} logged requests in a row could not be labelled. {last[-1]}")
