"""One typed settings tree, from STROP_* variables, ./strop.toml and STROP_HOME/strop.toml, in that order."""

import os
import tomllib
from pathlib import Path
from typing import Any

import platformdirs
from pydantic import Field, ValidationError, field_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from strop.errors import InputError
from strop.settings.agent import AgentSettings
from strop.settings.chat import ChatSettings
from strop.settings.evolve import EvolveSettings
from strop.settings.gate import GateSettings
from strop.settings.labels import ExtractSettings, ValidationSettings
from strop.settings.mining import MiningSettings
from strop.settings.monitor import MonitorSettings
from strop.settings.reward import FeatureSettings, TrainSettings
from strop.settings.scorer import ScorerSettings
from strop.settings.serve import ServeSettings
from strop.settings.sharpen import SharpenSettings
from strop.settings.stack import StackSettings

DEFAULT_HOME = platformdirs.user_data_path("strop")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="STROP_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
    )

    home: Path = DEFAULT_HOME
    """Where strop keeps its state."""
    goal: str = Field("default", min_length=1)
    """The objective that scopes data and assets. `--goal` overrides it."""
    database_url: str | None = Field(None, repr=False)
    """Your own Postgres with pgvector. Without it, strop runs a private server."""
    extract: ExtractSettings = ExtractSettings()
    validation: ValidationSettings = ValidationSettings()
    features: FeatureSettings = FeatureSettings()
    train: TrainSettings = TrainSettings()
    gate: GateSettings = GateSettings()
    chat: ChatSettings = ChatSettings()
    scorer: ScorerSettings = ScorerSettings()
    sharpen: SharpenSettings = SharpenSettings()
    serve: ServeSettings = ServeSettings()
    stack: StackSettings = StackSettings()
    monitor: MonitorSettings = MonitorSettings()
    agent: AgentSettings = AgentSettings()
    mining: MiningSettings = MiningSettings()
    evolve: EvolveSettings = EvolveSettings()

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        here = _read(Path("strop.toml"))
        home = Path((here | env_settings() | init_settings()).get("home", DEFAULT_HOME)).expanduser()
        files = (InitSettingsSource(settings_cls, values) for values in (here, _read(home / "strop.toml")))
        return (init_settings, env_settings, *files)

    def folder(self, name: str) -> Path:
        """A folder in the home that only this user can enter."""
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.home / name).mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot use {self.home} as STROP_HOME: {error.strerror}.") from error
        return self.home / name

    def changed(self, **changes: Any) -> "Settings":
        """A validated copy. A dict changes those keys of a section and keeps the rest."""
        try:
            return Settings(**_merged(self.model_dump(), changes))
        except ValidationError as error:
            raise _explained(error) from error


def load_settings(goal: str | None = None) -> Settings:
    for name in os.environ:
        key = name.upper().removeprefix("STROP_").split("__")[0].lower()
        if name.upper().startswith("STROP_") and key not in Settings.model_fields:
            raise InputError(f"{name} is not a setting. They begin with: {', '.join(Settings.model_fields)}.")
    try:
        return Settings() if goal is None else Settings(goal=goal)
    except ValidationError as error:
        raise _explained(error) from error
    except SettingsError as error:
        raise InputError(f"Bad STROP_* variable: {error}. Write lists and tables as JSON.") from error


def _read(path: Path) -> dict[str, Any]:
    try:
        return _lowered(tomllib.loads(path.read_text(encoding="utf-8-sig"))) if path.is_file() else {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid UTF-8 TOML: {error}") from error


def _lowered(table: dict[str, Any]) -> dict[str, Any]:
    """Keys are read in any letter case, as variables are."""
    return {key.lower(): _lowered(v) if isinstance(v, dict) else v for key, v in table.items()}


def _merged(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return values | {
        key: _merged(values[key], new) if isinstance(new, dict) and isinstance(values.get(key), dict) else new
        for key, new in changes.items()
    }


def _explained(error: ValidationError) -> InputError:
    first = error.errors()[0]
    cause = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
    return InputError(f"Bad setting {'.'.join(map(str, first['loc']))} (strop.toml or STROP_*): {cause}.")
