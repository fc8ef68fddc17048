"""Whether the scheduled work is keeping up, and what it last found wrong."""

from datetime import timedelta

from psycopg.types.json import Jsonb

from strop.store import Store

# How long each may go without finishing: its period, and room for one missed or slow run.
PATIENCE = {
    "monitor": timedelta(hours=3),
    "online learning": timedelta(hours=50),
    "retraining": timedelta(hours=50),
}


def expect(store: Store) -> None:
    """Start the clock for any schedule that has never run."""
    store.query(
        "insert into schedules (name) select unnest(%s::text[]) on conflict do nothing", [[*PATIENCE]]
    )


def finished(store: Store, name: str) -> None:
    store.query(
        """insert into schedules (name, finished) values (%s, true)
           on conflict (name) do update set since = now(), finished = true""",
        [name],
    )


def note(store: Store, name: str, problems: dict[str, list[str]]) -> None:
    """Replace these goals' problems. Until a schedule is in use, its runs report only to the terminal."""
    store.query("update schedules set problems = problems || %s where name = %s", [Jsonb(problems), name])


def warnings(store: Store) -> list[str]:
    """One sentence for each schedule that is stale, and for each problem that one found in this goal."""
    found = []
    for row in store.query("select *, now() - since as age from schedules order by name"):
        if row["age"] > PATIENCE[row["name"]]:
            last = "last finished" if row["finished"] else "has not finished since it was scheduled"
            found.append(
                f"The {row['name']} is stale: it {last} {row['age'] // timedelta(hours=1)} hours ago. "
                "Run `strop up`, or `strop doctor` if that is running."
            )
        found += row["problems"].get(store.settings.goal, [])
    return found
