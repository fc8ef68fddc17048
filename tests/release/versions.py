"""Shortcuts from nothing to a proposal or a champion, through the real gate."""

from strop.release import assets, gate, ledger, registry, tracking
from strop.release.verdict import Evidence

CLEAR_GAIN = Evidence(candidate=[1] * 60, incumbent=[0, 1] * 30, groups=range(60))


def propose(store, asset, files, details=None, evidence=CLEAR_GAIN):
    with tracking.run(store, "test") as run_id:
        version = registry.register(store, asset, files, run_id, details)
    return gate.submit(store, version, assets.champions(store).get(asset.name), evidence)


def promote(store, asset, files, details=None):
    attempt = propose(store, asset, files, details)
    ledger.approve(store, attempt.proposal)
    return attempt.version
