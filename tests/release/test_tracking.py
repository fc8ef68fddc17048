import mlflow

from strop.release import tracking


def test_tables_from_an_earlier_mlflow_are_upgraded_and_keep_their_runs(store):
    with tracking.run(store, "kept") as run_id:
        pass
    store.query(f"comment on schema {tracking.SCHEMA} is '3.0.0'")
    mlflow.set_tracking_uri(None)
    assert tracking.connect(store).get_run(run_id).info.run_name == "kept"
    (row,) = store.query("select obj_description(to_regnamespace(%s), 'pg_namespace')", [tracking.SCHEMA])
    assert row["obj_description"] == mlflow.__version__
