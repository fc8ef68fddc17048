"""Labels to learn from, out of stored votes, ratings and thumbs. The rules are in extraction.sql."""

import io
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from strop.labels.scales import stored_scales
from strop.labels.table import Labels
from strop.store import Store

SCHEMA = pa.schema(
    {
        "prompt_id": pa.int64(),
        "first": pa.int64(),
        "second": pa.int64(),
        "target": pa.float64(),
        "weight": pa.float64(),
        "origin": pa.string(),
        "evidence": pa.bool_(),
        "source": pa.string(),
        "conflict": pa.bool_(),
        "group_id": pa.int64(),
        "split": pa.string(),
        "first_length": pa.int64(),
        "second_length": pa.int64(),
        "labelled_at": pa.int64(),
        "agent": pa.string(),
        "rater": pa.string(),
    }
)
WIDEST = 64


def extract(store: Store) -> Labels:
    """One row for each pair, and one for each thumb or lone score."""
    settings = store.settings.extract
    parameters = settings.model_dump() | {
        "goal": store.goal_id,
        "reach": 1 if settings.strategy == "best_worst" else WIDEST,
    }
    query = Path(__file__).with_suffix(".sql").read_text(encoding="utf-8")
    buffer = io.BytesIO()
    with store.transaction() as connection, connection.cursor() as cursor:
        scales = stored_scales(connection, store.goal_id)
        parameters |= {
            "origins": [origin for origin, _ in scales],
            "sources": [source for _, source in scales],
            "lows": [scale.worst for scale in scales.values()],
            "spans": [scale.best - scale.worst for scale in scales.values()],
        }
        # The planner cannot size these steps, and a loop over one of them would be quadratic.
        cursor.execute("set local enable_nestloop = off")
        with cursor.copy(f"copy ({query}) to stdout (format csv, header)", parameters) as copy:
            buffer.writelines(copy)
    buffer.seek(0)
    labels = csv.read_csv(
        buffer,
        csv.ReadOptions(column_names=SCHEMA.names, skip_rows=1),
        csv.ParseOptions(newlines_in_values=True),
        csv.ConvertOptions(column_types=SCHEMA, true_values=["t"], false_values=["f"]),
    ).to_pandas()
    labels["weight"] *= labels["origin"].map(store.settings.train.weights.model_dump()).astype(float)
    labels["labelled_at"] = pd.to_datetime(labels["labelled_at"], unit="us", utc=True)
    return Labels(labels)
