"""Install programs from conda-forge into the user's cache, with no conda on the machine."""

import asyncio
import shutil
from pathlib import Path

import platformdirs
from filelock import FileLock

from strop.errors import ServiceError


def installed(name: str, *specs: str) -> Path:
    """The `bin` folder of an environment that holds these packages."""
    cache = platformdirs.user_cache_path("strop", ensure_exists=True)
    prefix = cache / name
    done = prefix / ".complete"
    if not done.exists():
        with FileLock(cache / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(specs, prefix, cache / "packages"))
                done.touch()
    return prefix / "bin"


async def _install(specs: tuple[str, ...], prefix: Path, packages: Path) -> None:
    import rattler

    try:
        records = await rattler.solve(
            ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, cache_dir=packages, show_progress=False)
    except Exception as error:
        raise ServiceError(
            f"Could not install {', '.join(specs)} from conda-forge: {error}. Check the network."
        ) from error
