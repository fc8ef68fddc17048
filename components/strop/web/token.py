"""The secret that applications send as their API key, and people type as their password."""

import secrets

from filelock import FileLock

from strop.settings import Settings


def access_token(settings: Settings) -> str:
    """The configured token, or the home's own, which is made on first use."""
    if settings.serve.token:
        return settings.serve.token.get_secret_value()
    path = settings.folder("serve") / "token"
    with FileLock(path.with_suffix(".lock")):
        path.touch(mode=0o600)
        if not (token := path.read_text(encoding="utf-8-sig").strip()):
            path.write_text(token := f"strop-{secrets.token_urlsafe(24)}")
    return token
