"""Text assets: a system prompt, guidance block, skill, tool description or template."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from strop.release import assets, registry
from strop.release.assets import Asset, Version
from strop.store import Store


@dataclass(frozen=True)
class Edit:
    """How a text goes into one of the user's files: the whole file without it, and with it."""

    path: Path
    before: bytes
    after: bytes


@dataclass(frozen=True)
class Lineage:
    """What a text has been since it was first approved."""

    starting: str | None = None
    """What the user had before the champions: the first one's predecessor, and where a rollback ends."""
    promoted: tuple[tuple[int, str, str], ...] = ()
    """Each promotion's version, its text, and the text that it replaced."""

    def wordings(self, version: int | None) -> frozenset[str]:
        """The texts that this version takes the place of, should the application send one.

        What only a later version replaced is the user's own again.
        """
        replaced = (old for number, _, old in self.promoted if number <= (version or 0))
        return frozenset(filter(None, [self.starting, *replaced, *(text for _, text, _ in self.promoted)]))


def register_text(
    store: Store,
    name: str,
    text: str,
    original: str,
    run_id: str,
    edit: Edit | None = None,
    details: dict[str, Any] | None = None,
) -> Version:
    """Make a version of a text that would replace `original`. Its promotion carries out `edit`."""
    files = {"text": text.encode()}
    details = {"original": original} | (details or {})
    if edit:
        files |= {"before": edit.before, "after": edit.after}
        details["path"] = str(edit.path.resolve())
    return registry.register(store, Asset(name, "text"), files, run_id, details)


def version_text(store: Store, version: Version) -> str:
    return assets.read_files(store, version)["text"].decode()


def champion_text(store: Store, name: str) -> str | None:
    version = assets.champion(store, name)
    return None if version is None else version_text(store, version)


def lineage(store: Store, name: str, known: Lineage | None = None) -> Lineage:
    """`known` is given back, and no text is read, if nothing was promoted since."""
    asset = assets.asset_id(store, name)
    promoted = "asset_id = %s and event = 'promotion'"
    count = store.query(f"select count(*) from ledger where {promoted}", [asset])[0]["count"]
    if known and len(known.promoted) == count:
        return known
    rows = store.query(
        f"""select version, other, details ->> 'original' as original, content
            from ledger join versions using (asset_id, version)
            left join files on sha256 = versions.files ->> 'text' where {promoted} order by id""",
        [asset],
    )
    firsts = [row["original"] for row in rows if row["other"] is None]
    steps = [
        (r["version"], (r["content"] or b"").decode(errors="replace"), r["original"] or "") for r in rows
    ]
    return Lineage(firsts[-1] if firsts else None, tuple(steps))


def always_served(store: Store, name: str, lineage: Lineage) -> bool:
    """Whether it also goes in front of a request that holds no version of it."""
    return name == store.settings.serve.system_prompt or lineage.starting == ""


def version_count(store: Store, name: str) -> int:
    sql = "select count(*) from versions where asset_id = %s"
    return store.query(sql, [assets.asset_id(store, name)])[0]["count"]


def last_attempt(store: Store, name: str) -> datetime | None:
    """When the text was last at the gate."""
    sql = "select max(created_at) from attempts where asset_id = %s"
    return store.query(sql, [assets.asset_id(store, name)])[0]["max"]


def version_edit(store: Store, version: Version) -> Edit | None:
    """None for a version that lives only in strop."""
    if "after" not in version.hashes:
        return None
    files = assets.read_files(store, version)
    return Edit(Path(version.details["path"]), files["before"], files["after"])
