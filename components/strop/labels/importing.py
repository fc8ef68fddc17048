"""Import files and co_ai databases, in bounded memory. An import that fails stores nothing."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from pathlib import Path

from strop.conversations import (
    Conversation,
    Entry,
    FileVotes,
    Findings,
    Layout,
    Opinion,
    Rating,
    Record,
    Response,
    imports,
    read_co_ai,
    save,
    save_conversations,
    scan_entries,
    settle,
    stored_name,
    unfit,
)
from strop.labels.holdings import Summary, is_logged, nothing_in, usable
from strop.labels.scales import Scale, Scales, earlier_scales
from strop.progress import FileProgress, progress
from strop.store import Connection, Store, key

BATCH_ENTRIES = 5000
BATCH_CHARACTERS = 8_000_000
CO_AI = "the co_ai database"


@dataclass
class Imported(Summary):
    """`imported` and `duplicates` count one for each row, or for each rater's vote in it."""

    imported: int = 0
    duplicates: int = 0
    goals: set[str] = field(default_factory=set)
    id: int = 0
    """What `undo_import` takes."""


def import_sources(
    store: Store, sources: Sequence[str | Path], layout: Layout | None = None, keep_goals: bool = False
) -> Imported:
    """Store files, or co_ai databases given by URL, in the store's goal or with `keep_goals` in their own."""
    urls = [str(source) for source in sources if is_database(source)]
    paths = [Path(source) for source in sources if not is_database(source)]
    with store.transaction() as connection:
        run = _Import(store, connection, layout or Layout())
        names = [CO_AI] * bool(urls) + [str(path.resolve()) for path in paths]
        tally = run.tally
        tally.id = imports.begin_import(store, connection, names)
        for url in urls:
            run.read_database(url, keep_goals)
        run.read_files(paths)
        if not run.changed and (earlier := imports.earlier_import(connection)):
            tally.id = earlier
            connection.rollback()
        else:
            imports.end_import(connection, dict(run.scales.chosen))
            settle(connection)
    if tally.imported >= BATCH_ENTRIES:
        store.query("analyze prompts, outputs, ratings, pairs, conversations, messages, responses")
    return tally


def is_database(source: str | Path) -> bool:
    return str(source).startswith(("postgres://", "postgresql://"))


class _Import:
    def __init__(self, store: Store, connection: Connection, layout: Layout) -> None:
        self.store, self.connection, self.layout = store, connection, layout
        self.tally, self.findings, self.votes = Imported(), Findings(), FileVotes()
        self.scales = Scales(earlier_scales(connection, store.goal_id), layout.scale and Scale(*layout.scale))
        self.changed = False
        self.repeats: Counter[int] = Counter()
        """How often each rated row of a table has come in this file."""

    def read_database(self, url: str, keep_goals: bool) -> None:
        rows = progress(enumerate(read_co_ai(url), 1), "Importing the co_ai database")
        before = self.tally.imported + self.tally.duplicates
        for goal, same in groupby(rows, lambda row: (keep_goals and row[1][0]) or self.store.settings.goal):
            while batch := list(islice(same, BATCH_ENTRIES)):
                fit = [record for n, (_, record) in batch if self._fit(f"{CO_AI}, row {n}", [record])]
                self.tally.holds.scores += sum(record.outputs[0].elo is not None for record in fit)
                self._save_unlabelled(self.store.changed(goal=goal), fit)
                self.tally.goals.add(goal)
        if self.tally.imported + self.tally.duplicates == before:
            raise nothing_in(CO_AI, self.tally.reasons, Findings())
        self.findings.formats["co_ai"] = None

    def read_files(self, paths: Sequence[Path]) -> None:
        tally, batch, size, found = self.tally, list[Entry](), 0, set[Path]()

        def survey() -> None:
            """A conversation's score is stored as a share of its scale, so all the scores are needed first."""
            for _ in usable(scan_entries(paths, self.layout), self.scales, Summary()):
                pass
            self.scales.check()

        with FileProgress("Importing") as bar:
            entries = usable(
                scan_entries(paths, self.layout, "labels", self.findings, bar.watch), self.scales, tally
            )
            for path, own in groupby(entries, lambda entry: entry.place.path):
                labelled = False
                found.add(path)
                for entry in own:
                    batch.append(entry)
                    if entry.answers and not labelled:
                        labelled = True
                        self.votes.open(path)
                    if len(batch) >= BATCH_ENTRIES or (size := size + _size(entry)) >= BATCH_CHARACTERS:
                        self._write(batch, survey)
                        batch, size = [], 0
                if labelled:
                    self._write(batch, survey)
                    batch, size = [], 0
                    self._end_file()
            self._write(batch, survey)
        self.scales.check()
        # Langfuse's scores are a file with no conversation in it, and an archive's files have other paths.
        for path in paths if "Langfuse" not in self.findings.formats else ():
            if path not in found and path.is_file() and path.suffix.lower() != ".zip":
                raise nothing_in(
                    str(path), [r for r in tally.reasons if r.startswith(str(path))], self.findings
                )
        if paths:
            if not tally.imported + tally.duplicates:
                raise nothing_in(", ".join(map(str, paths)), tally.reasons, self.findings)
            tally.goals.add(self.store.settings.goal)
        tally.holds.conversations = imports.count_held(self.connection)
        tally.close(self.findings, self.scales)

    def _end_file(self) -> None:
        self.scales.check()
        if self.votes.records:
            added = self.votes.finish(self.connection)
            self._count(added, self.votes.records - added)
        self.votes, self.repeats = FileVotes(), Counter()

    def _write(self, entries: Sequence[Entry], survey: Callable[[], None]) -> None:
        logged, voted, unlabelled = [], list[Record](), list[Record]()
        kept_apart = self._stored_as_prompts(entries)
        for entry in entries:
            if is_logged(entry) and id(entry) not in kept_apart:
                if any(r.score is not None and r.origin not in self.scales.chosen for r in entry.ratings):
                    survey()
                logged.append(self._conversation(entry))
            elif self._fit(entry.place, records := entry.records()):
                user = "" if id(entry) in kept_apart else stored_name(entry.user)
                for record in _of_user(records, user):
                    marked = any(o.score is not None or o.thumb is not None for o in record.outputs)
                    (voted if record.preferred or marked else unlabelled).append(record)
            else:
                continue
            self.tally.holds.add(entry)
        if voted:
            self.changed |= bool(save(self.store, voted, self.connection, self.votes).added)
        self._save_unlabelled(self.store, unlabelled)
        self._save_conversations(logged)

    def _stored_as_prompts(self, entries: Sequence[Entry]) -> set[int]:
        """A table's rows were all stored as prompts once. Read as a user's own, those would count twice."""
        rated = [e for e in entries if e.answers and (e.ratings if is_logged(e) else e.user)]
        records = [entry.records()[0] for entry in rated]
        ids = [record.outputs[0].id(record.prompt.id(self.store.goal_id)) for record in records]
        stored = imports.plain_outputs(self.connection, ids)
        return {id(entry) for entry, output in zip(rated, ids, strict=True) if output in stored}

    def _fit(self, place: object, records: Sequence[Record]) -> bool:
        if reason := next(filter(None, map(unfit, records)), None):
            self.tally.reject(f"{place}: {reason}")
        return not reason

    def _save_unlabelled(self, store: Store, records: Sequence[Record]) -> None:
        if records:
            saved = save(store, records, self.connection)
            self._count(saved.added, saved.duplicates)
            if saved.duplicates:
                ids = [o.id(record.prompt.id(store.goal_id)) for record in records for o in record.outputs]
                imports.hold_outputs(self.connection, ids)

    def _save_conversations(self, conversations: Sequence[Conversation]) -> None:
        if not conversations:
            return
        written = save_conversations(self.store, conversations, self.connection, import_id=self.tally.id)
        heard = imports.hold_conversations(self.connection, written)
        pairs = zip(written.new, written.responses, strict=True)
        added = sum(new or any(response.id in heard for response in own) for new, own in pairs)
        self._count(added, len(conversations) - added)
        if None in written.ids:
            self.findings.notes["Conversations that were deleted before are left out."] = None

    def _count(self, added: int, duplicates: int) -> None:
        self.tally.imported += added
        self.tally.duplicates += duplicates
        self.changed |= bool(added)

    def _conversation(self, entry: Entry) -> Conversation:
        if entry.answers:
            (answer,) = entry.answers
            messages = [*entry.messages, *answer.messages]
            entry = replace(entry, messages=messages, answers=(), start=len(entry.messages))
            if answer.ratings:
                entry.feedback = {entry.replies[-1]: answer.ratings}
                # Each row is a vote, even where nothing tells it from the one before.
                self.repeats[same := hash((entry.name, entry.at, entry.user, repr(messages)))] += 1
                entry.name += f" {self.repeats[same]}"
        name, at, group = entry.name, entry.at, entry.group
        if not entry.start:
            # A named conversation may grow. A nameless one is known by all of it, or two that open alike would join.
            group = group or name
            name, at = "" if group else str(key(entry.messages)), None
        responses = tuple(
            Response(
                position,
                name,
                at,
                entry.model,
                entry.options,
                finish=str(entry.messages[position].get("finish_reason") or ""),
                feedback=self._opinions(entry.feedback.get(position, ())),
            )
            for position in entry.replies
        )
        return Conversation(tuple(entry.messages), responses, group, entry.user, entry.agent, entry.at)

    def _opinions(self, ratings: Sequence[Rating]) -> tuple[Opinion, ...]:
        found = []
        for nth, rating in enumerate(ratings, 1):
            rater = rating.rater or (f"vote {nth}" if nth > 1 else "")
            opinion = Opinion(
                "comment", None, rating.comment, rater=rater, origin=rating.origin, at=rating.at
            )
            if rating.thumb is not None:
                opinion = replace(opinion, kind="rating", outcome=float(rating.thumb))
            elif rating.score is not None:
                share = self.scales.chosen[rating.origin].share(rating.score)
                opinion = replace(opinion, kind="score", outcome=min(max(share, 0), 1))
            found.append(opinion)
        return tuple(found)


def _of_user(records: list[Record], user: str) -> list[Record]:
    return (
        [replace(record, prompt=replace(record.prompt, user=user)) for record in records] if user else records
    )


def _size(entry: Entry) -> int:
    messages = (*entry.messages, *(message for answer in entry.answers for message in answer.messages))
    return sum(len(m["content"]) if isinstance(m["content"], str) else len(str(m)) for m in messages) + 500
