"""Who gave a goal's labels."""

from strop.store import Store

RATERS = """select distinct origin, rater from outputs o join prompts p on p.id = prompt_id, lateral (
                select origin, rater from pairs where output_a = o.id
                union all select origin, rater from ratings where output_id = o.id
                union all select elo_origin, '' where elo is not null) as label
            where goal_id = %s and origin <> 'people'"""


def teachers(store: Store) -> frozenset[str]:
    """The programs whose labels a model of this goal learns from: any judge as `judge`, the others by name."""
    return frozenset(
        "judge" if row["origin"] == "judge" else row["rater"] for row in store.query(RATERS, [store.goal_id])
    )
