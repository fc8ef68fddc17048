"""Delete a conversation, an end user or a text from all that strop has written, backups aside."""

from functools import partial

from strop import conversations
from strop.behaviour import unquote_benchmarks
from strop.conversations import Erased, Forgotten, Journal
from strop.errors import InputError
from strop.mining import unquote_reports
from strop.sharpen import unquote_examples
from strop.store import Connection, Store


def forget(
    store: Store,
    *,
    text: str | None = None,
    response: str | None = None,
    conversation: str | int | None = None,
    user: str | None = None,
    everywhere: bool = False,
) -> Forgotten:
    """Give one of the four. `user` may also say whose `conversation` is meant."""
    if [bool(text), bool(response), bool(conversation or user)].count(True) != 1 or "" in (
        conversation,
        user,
    ):
        raise InputError("Give one of: a message's text, --response ID, --conversation NAME or --user NAME.")
    for goal in {store.settings.goal, *store.goals()}:
        Journal(store.changed(goal=goal)).flush()
    unquote = partial(_unquote, store)
    if text:
        return conversations.forget_text(store, text, unquote, everywhere)
    if response:
        return conversations.forget_response(store, response, unquote)
    if conversation:
        return conversations.forget_conversation(store, conversation, unquote, user)
    return conversations.forget_user(store, str(user), unquote)


def expire(store: Store, days: float) -> Forgotten:
    """The goal's served conversations that have been silent for `days`."""
    return conversations.forget_old(store, days, partial(_unquote, store))


def doubt(forgotten: Forgotten) -> str:
    """What to tell whoever asked for a deletion that may not be whole."""
    return (
        f"Later conversations that began with the same words were kept: {forgotten.unsure:,}. They name no user or "
        "conversation, so each may be another caller's. If this caller went on, delete their last response too."
    )


def _unquote(store: Store, connection: Connection, erased: Erased) -> int:
    places = (unquote_examples, unquote_benchmarks, unquote_reports)
    return sum(unquote(store, connection, erased) for unquote in places)
