"""Send proposals and rollbacks to the user's webhook: at least once each, and never in a decision's way."""

import html

from pydantic_core import to_jsonable_python

from strop.errors import ServiceError
from strop.release import ledger, wording
from strop.store import Store

# Claiming an entry keeps other processes off it, and spares each command the wait on a dead webhook.
CLAIM = """insert into announcements (entry)
           select id from ledger left join announcements on entry = id
           where event in ('proposal', 'rollback') and at > now() - interval '1 day' and sent is not true
           order by id
           on conflict (entry) do update set tried_at = now()
           where announcements.tried_at < now() - interval '5 minutes' and not announcements.sent
           returning entry"""


def follow_ledger(store: Store) -> None:
    """Announce what is new in any goal. What could not be sent is tried again, for a day."""
    webhook = store.settings.monitor.webhook
    if not webhook or not (claimed := [row["entry"] for row in store.query(CLAIM)]):
        return
    import requests

    for row in store.query(f"{ledger.ENTRIES} where ledger.id = any(%s) order by ledger.id", [claimed]):
        entry = ledger.Entry(**row)
        body = to_jsonable_python(entry) | _message(store, entry)
        try:
            requests.post(webhook.get_secret_value(), json=body, timeout=5).raise_for_status()
        except requests.RequestException as error:
            # The error's own text would show the address, which is often the secret.
            cause = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
            raise ServiceError(f"monitor.webhook failed ({cause}), and will be tried again.") from None
        store.query("update announcements set sent = true where entry = %s", [entry.id])


def _message(store: Store, entry: ledger.Entry) -> dict[str, str | None]:
    url, text = None, f"strop: {wording.rollback(entry)}"
    if entry.proposal:
        url = wording.page_url(store.settings, entry.proposal)
        sentence = wording.sentence(ledger.proposal(store, entry.proposal))
        text = f"strop proposal {entry.proposal} (goal {entry.goal}). {sentence} {url}"
    # Chat tools read <…> as a mention or a link.
    return {"text": html.escape(text, quote=False), "url": url}
