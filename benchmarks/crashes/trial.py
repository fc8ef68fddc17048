"""One kill: a goal with a poor champion, a run that would replace it, and the checks afterwards."""

import json
import multiprocessing
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from multiprocessing.process import BaseProcess
from pathlib import Path

from benchmarks.crashes import victim
from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.errors import ServiceError
from strop.release import assets, decisions, ledger, registry, tracking
from strop.reward.loading import required_model
from strop.store import Store, embedded
from tests.release.versions import promote
from tests.reward.toy import QUICK, toy_example, toy_records, train_attempt

PAIRS = 200
ENVIRONMENT = {f"STROP_{name.upper()}": json.dumps(values) for name, values in QUICK.items()} | {
    "STROP_TRAIN__EPOCHS": "2",
    "STROP_GATE__APPROVAL": "automatic",
}
# Each run is forked from a process that has done the imports, which would otherwise be most of its cost.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        victim.__name__,
        "mlflow.pyfunc",
        "mlflow.store.tracking.sqlalchemy_store",
        "great_expectations",
        "strop.reward.measure.report",
        "torch._dynamo",
    ]
)


@dataclass(frozen=True)
class Trial:
    store: Store
    folder: Path

    @classmethod
    def prepare(cls, store: Store, goal: str, champion: assets.Files) -> "Trial":
        store = store.changed(goal=goal, gate={"approval": "manual"})
        promote(store, assets.REWARD, champion)
        decisions.reconcile(store)
        folder = store.settings.folder(f"trial {goal}")
        rows = (
            dict(zip(("prompt", "chosen", "rejected"), toy_example(n), strict=True)) for n in range(PAIRS)
        )
        (folder / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return cls(store, folder)

    def start(self, kill: victim.Kill | None = None, timed: bool = False) -> BaseProcess:
        run = FORKS.Process(target=victim.commands, args=(self.folder, self.store.settings.goal, kill, timed))
        run.start()
        return run

    def suffer(self, going: Callable[[], bool]) -> list[str]:
        """Write rows while a run is killed, bring Postgres back as the keeper would, and name what broke."""
        with _writing(self.store) as acknowledged:
            while going():
                embedded.start(self.store.settings)
                time.sleep(0.5)
        embedded.start(self.store.settings)
        self.store.pool.check()
        broken = [] if (self.folder / "killed").exists() else ["the kill never went off"]
        stored = self.store.query("select count(*) from prompts where id = any(%s)", [acknowledged])[0][
            "count"
        ]
        if stored != len(acknowledged):
            broken.append(f"{len(acknowledged) - stored} acknowledged rows were lost")
        return broken + self.disagreements()

    def finish(self, runs: int = 1) -> list[str]:
        """Run to the end, perhaps several at once. The poor champion must be replaced, and only once."""
        started = [self.start() for _ in range(runs)]
        for run in started:
            run.join()
        broken = [f"a later run exited {run.exitcode}" for run in started if run.exitcode]
        prompt, good, bad = toy_example(PAIRS)
        if required_model(self.store).score([(prompt, good), (prompt, bad)]).lead(0, 1)[0] <= 0:
            broken.append("the poor champion was not replaced")
        if sum(entry.event == "promotion" for entry in ledger.history(self.store)) > 2:
            broken.append("more than one model was promoted")
        return broken + self.disagreements()

    def disagreements(self) -> list[str]:
        """After what every command does as it starts."""
        store = self.store
        decisions.reconcile(store)
        champion = assets.version(store, "reward", required_model(store).version or 0)
        name = assets.registered_name(store.settings.goal, "reward")
        alias = tracking.connect(store).get_model_version_by_alias(name, registry.ALIAS)
        events = [(entry.event, entry.version) for entry in ledger.history(store)]
        promoted, approved = (
            [v for event, v in events if event == kind] for kind in ("promotion", "approval")
        )
        sql = """select count(*) from pairs join outputs on outputs.id = output_a
                 join prompts on prompts.id = prompt_id where goal_id = %s"""
        pairs = store.query(sql, [store.goal_id])[0]["count"]
        checks = {
            "the ledger and the champion disagree": promoted == approved and promoted[-1] == champion.number,
            "the alias and the champion disagree": alias.run_id == champion.run_id,
            f"the import left {pairs} pairs": pairs == PAIRS
            or not (pairs or (self.folder / "imported").exists()),
        }
        return [problem for problem, held in checks.items() if not held]

    def tracebacks(self) -> int:
        return sum("Traceback" in file.read_text() for file in self.folder.glob("output-*"))


def poor_champion(store: Store) -> assets.Files:
    """A real model that was taught the opposite of the labels."""
    store = store.changed(goal="opposite", **QUICK)
    save(store, [replace(record, preferred="b") for record in toy_records()])
    return assets.read_files(store, assets.version(store, "reward", train_attempt(store).version))


@contextmanager
def _writing(store: Store) -> Iterator[list[int]]:
    """Keep saving rows under another goal, and list those that were acknowledged."""
    store, acknowledged, done = store.changed(goal="traffic"), [], threading.Event()

    def write() -> None:
        while not done.wait(0.3):
            prompt = Prompt(f"Asked at {time.time_ns()}")
            with suppress(ServiceError):
                save(store, [Record(prompt, (Output("Answered."),))])
                acknowledged.append(prompt.id(store.goal_id))

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield acknowledged
    finally:
        done.set()
        thread.join()
