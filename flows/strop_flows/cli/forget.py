"""`strop forget`."""

from typing import Annotated

from cyclopts import Parameter

from strop import forgetting
from strop_flows.cli.terminal import DEFAULTS, Options, console, print_json


def forget(
    text: str | None = None,
    /,
    *,
    response: str | None = None,
    conversation: str | None = None,
    user: str | None = None,
    everywhere: Annotated[bool, Parameter(name="--all", negative="")] = False,
    options: Options = DEFAULTS,
) -> None:
    """Delete conversations, with their feedback, their labels and all else that was made from them.

    Args:
        text: A prompt or one message, exactly. Every conversation that has it goes, in every goal.
        response: A response's id. Its whole conversation goes.
        conversation: A conversation's name, as your application or your log gave it.
        user: An end user. All their conversations go, in every goal, or else only the one named.
        everywhere: Delete by a text even if more than 50 conversations have it.
    """
    with options.store() as store:
        forgotten = forgetting.forget(
            store, text=text, response=response, conversation=conversation, user=user, everywhere=everywhere
        )
    if options.json:
        return print_json(forgotten)
    if not (forgotten.conversations or forgotten.prompts or forgotten.derived):
        return console.print("Nothing stored matches, so nothing was deleted.")
    console.print(f"Deleted conversations: {forgotten.conversations:,}. Prompts: {forgotten.prompts:,}.")
    if forgotten.derived:
        console.print(f"Vectors, recorded replies and quotations made from them: {forgotten.derived:,}.")
    if forgotten.unsure:
        console.print(forgetting.doubt(forgotten), style="yellow")
