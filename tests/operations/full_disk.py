"""Run inside a mount namespace whose STROP_HOME is a small file system. It prints what happened as JSON."""

import json
import os
from contextlib import suppress

from strop.conversations.records import Output, Prompt, Record
from strop.conversations.saving import save
from strop.errors import StropError
from strop.release import assets, gate, ledger
from strop.settings import load_settings
from strop.store import embedded, open_store
from strop_flows.stack import doctor
from tests.release.versions import CLEAR_GAIN

BATCH = 20


def promote(store, weights):
    version = assets.add_version(store, assets.REWARD, {"weights": weights}, {}, "", "1")
    ledger.approve(
        store, gate.submit(store, version, assets.champions(store).get("reward"), CLEAR_GAIN).proposal
    )


def batch():
    return [Record(Prompt(os.urandom(8000).hex()), (Output("a"), Output("b")), "a") for _ in range(BATCH)]


def main(settings):
    store = open_store(settings)
    promote(store, b"whole")
    ballast = settings.home / "ballast"
    with suppress(OSError), ballast.open("wb", buffering=0) as file:
        while file.write(bytes(1 << 20)):
            pass
    os.truncate(ballast, ballast.stat().st_size - (2 << 20))

    acknowledged, errors = 0, []
    try:
        while True:
            acknowledged += save(store, batch()).added
    except StropError as error:
        errors.append(str(error))
    try:
        promote(store, os.urandom(4 << 20))
    except StropError as error:
        errors.append(str(error))
    try:
        doctor._home(settings)
    except StropError as error:
        errors.append(str(error))

    ballast.unlink()
    store = open_store(settings)
    counts = "select (select count(*) from prompts) as prompts, (select count(*) from pairs) as pairs"
    champion = assets.read_files(store, assets.champion(store, "reward"))["weights"].decode()
    found = {"acknowledged": acknowledged, "errors": errors, "champion": champion, **store.query(counts)[0]}
    print(json.dumps(found | {"added_after": save(store, batch()).added}))


if __name__ == "__main__":
    try:
        main(load_settings())
    finally:
        embedded.stop(load_settings())
