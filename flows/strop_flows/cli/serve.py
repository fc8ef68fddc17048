"""The command that runs the endpoint."""

from urllib.parse import urlsplit

from strop.release import assets, texts
from strop.settings import load_settings
from strop.web import credentials
from strop_flows.cli.terminal import DEFAULTS, Flag, Options, console, given, print_json
from strop_flows.stack import errands


def serve(
    *,
    port: int | None = None,
    token: Flag = False,
    password: Flag = False,
    options: Options = DEFAULTS,
) -> None:
    """Run the endpoint and the review pages until stopped.

    Args:
        port: In place of the setting serve.port.
        token: Print the applications' API key and do nothing else.
        password: Print the pages' password and do nothing else.
    """
    if token or password:
        settings = load_settings(options.goal)
        asked = {"token": credentials.access_token(settings)} if token else {}
        asked |= {"password": credentials.password(settings)} if password else {}
        return print_json(asked) if options.json else print(*asked.values(), sep="\n")
    from strop.web import create_server, listen

    with options.store(serve=given(port=port)) as store:
        settings = store.settings
        with listen(settings.serve) as listener, errands.taken(store):
            server = create_server(store)
            llm = urlsplit(settings.chat.address).netloc.rpartition("@")[2]
            llm = llm or f"{settings.chat.model} in this process"
            console.print(f"Base URL for applications: {settings.serve.url}/v1 (LLM: {llm})")
            console.print(f"Review pages: {settings.serve.url}")
            console.print("`strop serve --token` prints the API key, and `--password` the pages' password.")
            if (name := settings.serve.system_prompt) and name not in assets.champions(store):
                served = "its starting text" if texts.lineage(store, name).starting else "none"
                console.print(
                    f"The system prompt {name} has no champion, so {served} is served.", style="yellow"
                )
            server.run([listener])
