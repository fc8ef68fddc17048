"""What follows the ledger: files, git, MLflow and the webhook."""

from lazy_loader import attach

__getattr__, __dir__, __all__ = attach(
    __name__, ["files", "git", "mlflow_repair", "mlflow_verdicts", "webhook"]
)
