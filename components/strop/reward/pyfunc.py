"""The script behind a registered reward model: `mlflow.pyfunc.load_model` runs it, and nothing is unpickled."""

import hashlib
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from strop.errors import ServiceError
from strop.reward.model import RewardModel
from strop.settings import load_settings


class RegisteredRewardModel(PythonModel):
    def load_context(self, context: Any) -> None:
        files = {name: Path(path).read_bytes() for name, path in context.artifacts.items()}
        if {
            name: hashlib.sha256(content).hexdigest() for name, content in files.items()
        } != context.model_config:
            raise ServiceError("This reward model's files were altered, so it is refused.")
        self.model = RewardModel.from_files(files, None, load_settings())

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> Any:
        """A score for each row of a table with the columns `prompt` and `output`."""
        return self.model.score(list(zip(model_input["prompt"], model_input["output"], strict=True))).values


set_model(RegisteredRewardModel())
