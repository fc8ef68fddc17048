"""Who is using the pages: people's names, and the browsers that they have signed in.

A browser sends a cookie to every port of a host. So the cookie only reads, and acting also takes the `pen`: a
second secret, which the browser keeps for this very port.
"""

import hmac
import secrets
import unicodedata
from dataclasses import dataclass

from strop.errors import InputError
from strop.settings import Settings
from strop.store import Store, key
from strop.web.credentials import password

DAYS = 30
LONGEST_NAME = 100


@dataclass(frozen=True)
class SignIn:
    name: str
    pen: str
    """Its hash."""


def cookie_name(settings: Settings) -> str:
    """Two homes on one host keep their own sign-ins."""
    return f"strop-{key(str(settings.home)) % 16**8:08x}"


def known_as(store: Store, typed: str) -> str:
    """The name as it was first spelled, whatever its letter case and spacing now."""
    name = " ".join(unicodedata.normalize("NFKC", typed).split())
    kinds = set(map(unicodedata.category, name))
    if "Cc" in kinds or not any(kind[0] in "LN" for kind in kinds) or len(name) > LONGEST_NAME:
        raise InputError(
            f"Give your name, in at most {LONGEST_NAME} characters. It goes on all that you decide."
        )
    sql = "insert into people values (%s, %s) on conflict (folded) do update set name = people.name returning name"
    return store.query(sql, [name.casefold(), name])[0]["name"]


def sign_in(store: Store, name: str, pen: str) -> str:
    """Returns the cookie."""
    cookie = secrets.token_urlsafe()
    store.query("delete from sign_ins where at < now() - make_interval(days => %s)", [DAYS])
    hashes = [hashed(store.settings, secret) for secret in (cookie, pen)]
    store.query("insert into sign_ins values (%s, %s, %s)", [*hashes, known_as(store, name)])
    return cookie


def signed_in(store: Store, cookie: str) -> SignIn | None:
    sql = "select name, pen from sign_ins where cookie = %s and at > now() - make_interval(days => %s)"
    return next((SignIn(**row) for row in store.query(sql, [hashed(store.settings, cookie), DAYS])), None)


def sign_out(store: Store, cookie: str) -> None:
    store.query("delete from sign_ins where cookie = %s", [hashed(store.settings, cookie)])


def hashed(settings: Settings, secret: str) -> str:
    """Under the password, so that a new one signs everybody out."""
    return hmac.new(password(settings).encode(), secret.encode(), "sha256").hexdigest()
