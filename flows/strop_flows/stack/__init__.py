"""The background processes of one home: Prefect, MLflow, the worker, the endpoint and their keeper."""
