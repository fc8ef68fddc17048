"""Starts again whichever part of the stack has died, Postgres included, and retries the webhook."""

import logging
import time

from strop.release import webhook
from strop.settings import load_settings
from strop.store import embedded, open_store
from strop_flows.stack import services

SECONDS = 3
# A service that dies as it starts must not keep a core busy with loading.
SECONDS_AFTER_TROUBLE = 30


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    store = open_store(load_settings())
    settings = store.settings
    while settings.home.exists():
        try:
            if not settings.database_url:
                embedded.start(settings)
            trouble = ", ".join(f"{name} had stopped" for name in services.start(settings))
            webhook.follow_ledger(store)
        except Exception as error:  # Nothing restarts the keeper.
            trouble = str(error)
        if trouble:
            logging.warning("%s", trouble)
        time.sleep(SECONDS_AFTER_TROUBLE if trouble else SECONDS)


if __name__ == "__main__":
    main()
