"""One zip file with strop's and MLflow's tables and the artifacts, and the way back from it."""

import json
import os
import shutil
import subprocess
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import IO

from psycopg import sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from strop.errors import InputError, ServiceError
from strop.store import Store, embedded, open_store
from strop.store.schema import MIGRATIONS

MANIFEST, DUMP, ARTIFACTS = "strop-backup.json", "database.sql", "artifacts"
SCHEMAS = ("strop", "strop_mlflow")
# Where MLflow keeps absolute paths into the home.
PATH_COLUMNS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
    "trace_tags": ["value"],
}


def back_up(store: Store, path: Path) -> None:
    """Write a backup that only this user can read. It appears whole or not at all, and work may go on."""
    if path.exists():
        raise InputError(f"{path} already exists. Choose another name.")
    artifacts = store.settings.folder(ARTIFACTS)
    manifest = {
        "artifacts": str(artifacts),
        "migrations": [row["name"] for row in store.query("select name from migrations")],
    }
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.") as partial:
            with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(MANIFEST, json.dumps(manifest))
                with archive.open(DUMP, "w", force_zip64=True) as dump:
                    schemas = [f"--schema={name}" for name in SCHEMAS]
                    _run(store, "pg_dump", "--no-owner", "--no-privileges", *schemas, output=dump)
                # After the tables, so that every file that they name is there.
                for file in sorted(artifacts.rglob("*")):
                    if file.is_file():
                        archive.write(file, file.relative_to(artifacts.parent))
            partial.flush()
            os.fsync(partial.fileno())
            Path(partial.name).rename(path)
            # The clean-up on leaving expects to find something under the old name.
            Path(partial.name).touch()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def restore(store: Store, path: Path) -> None:
    """Load a backup into an empty store, in one transaction."""
    if store.query("select 1 from goals limit 1"):
        raise InputError(
            "This home already holds data, and a restore would replace it. Set STROP_HOME to a new folder, "
            "and STROP_DATABASE_URL, if you use it, to an empty database."
        )
    artifacts = store.settings.folder(ARTIFACTS)
    with tempfile.TemporaryDirectory(dir=store.settings.home) as name:
        folder = Path(name)
        old_artifacts = _unpack(path, folder)
        if (folder / ARTIFACTS).exists():
            shutil.copytree(folder / ARTIFACTS, artifacts, copy_function=shutil.move, dirs_exist_ok=True)
        artifacts.chmod(0o700)
        _run(
            store,
            "psql",
            "--no-psqlrc",
            "--single-transaction",
            "--set=ON_ERROR_STOP=1",
            f"--command=drop schema if exists {', '.join(SCHEMAS)} cascade",
            f"--file={folder / DUMP}",
            f"--command={_relocation(old_artifacts, str(artifacts))}",
        )
    # An older strop may have written it.
    open_store(store.settings).close()


def _unpack(path: Path, folder: Path) -> str:
    """Check every file against its checksum while unpacking, and return where the artifacts used to be."""
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read(MANIFEST))
            if newer := set(manifest["migrations"]) - {file.stem for file in MIGRATIONS.glob("*.sql")}:
                raise InputError(f"A newer strop wrote {path} (migration {max(newer)}). Upgrade strop.")
            archive.extractall(folder)
            return manifest["artifacts"]
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a file from `strop backup`: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot unpack {path}: {error.strerror}.") from error


def _relocation(old: str, new: str) -> str:
    updates = "".join(
        f"update strop_mlflow.{table} set {column} = replace({column}, {sql.quote(old)}, {sql.quote(new)});"
        for table, columns in PATH_COLUMNS.items()
        for column in columns
    )
    block = f"begin if to_regclass('strop_mlflow.runs') is not null then {updates} end if; end"
    return f"do {sql.quote(block)}"


def _run(store: Store, program: str, *arguments: str, output: IO[bytes] | None = None) -> None:
    """Run one of Postgres's tools. The password goes in the environment, where other users cannot see it."""
    parts = {name: str(value) for name, value in conninfo_to_dict(store.url).items()}
    environment = dict(os.environ) | ({"PGPASSWORD": parts.pop("password")} if "password" in parts else {})
    command: list[str | Path] = [
        embedded.programs() / program,
        "--no-password",
        f"--dbname={make_conninfo(**parts)}",
        *arguments,
    ]
    with tempfile.TemporaryFile() as errors:
        destination = subprocess.PIPE if output else subprocess.DEVNULL
        with subprocess.Popen(command, stdout=destination, stderr=errors, env=environment) as process:
            if output and process.stdout:
                shutil.copyfileobj(process.stdout, output)
        if process.returncode:
            errors.seek(0)
            cause = next((line for line in errors if b"error" in line.lower()), b"").decode(errors="replace")
            raise ServiceError(f"{program} failed, and nothing was changed: {cause.strip()[:300]}")
