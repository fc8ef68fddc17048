"""The token that applications send as their API key, and the password that people sign in with."""

import secrets
from pathlib import Path

from filelock import FileLock
from pydantic import SecretStr

from strop.settings import Settings


def access_token(settings: Settings) -> str:
    return _secret(settings.serve.token, settings.folder("serve") / "token")


def password(settings: Settings) -> str:
    return _secret(settings.stack.password, settings.folder("stack") / "password")


def _secret(configured: SecretStr | None, path: Path) -> str:
    """The configured one, or the home's own, which is made on first use."""
    if configured:
        return configured.get_secret_value()
    with FileLock(path.with_suffix(".lock")):
        path.touch(mode=0o600)
        if not (secret := path.read_text(encoding="utf-8-sig").strip()):
            path.write_text(secret := secrets.token_hex(16))
    return secret
