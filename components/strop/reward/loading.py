"""Reward models from the store."""

from typing import TYPE_CHECKING

from strop.errors import InputError
from strop.release import assets
from strop.store import Store

if TYPE_CHECKING:
    from strop.reward.model import RewardModel


def stored_model(store: Store, number: int) -> "RewardModel":
    files = assets.read_files(store, assets.version(store, assets.REWARD.name, number))
    from strop.reward.model import RewardModel

    return RewardModel.from_files(files, number, store.settings)


def champion_model(store: Store) -> "RewardModel | None":
    number = assets.champions(store).get(assets.REWARD.name)
    return None if number is None else stored_model(store, number)


def required_model(store: Store, number: int | None = None) -> "RewardModel":
    """That version, or else the champion."""
    model = champion_model(store) if number is None else stored_model(store, number)
    if model is None:
        raise no_model(store)
    return model


def no_model(store: Store) -> InputError:
    return InputError(
        f"The goal {store.settings.goal} has no reward model in use. Add labels with `strop import FILE`, "
        "train one with `strop run`, and promote it with `strop approve ID`."
    )
