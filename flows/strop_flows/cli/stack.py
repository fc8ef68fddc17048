"""Commands that start and stop the background processes."""

import sys
from dataclasses import asdict

from strop.settings import Settings, load_settings
from strop.web import access_token, password
from strop_flows.cli.terminal import DEFAULTS, Flag, Options, console, print_json, print_next
from strop_flows.stack import addresses, services
from strop_flows.stack.systemd import write_unit


def up(*, systemd: Flag = False, options: Options = DEFAULTS) -> None:
    """Start Postgres, MLflow, Prefect, a worker and the endpoint in the background.

    Args:
        systemd: Start nothing, and write a user unit that runs this command at every boot.
    """
    settings = load_settings(options.goal)
    if systemd:
        unit = write_unit(settings)
        if options.json:
            return print_json({"unit": unit})
        console.print(f"Wrote {unit}.")
        return print_next(f"strop down; systemctl --user enable --now {unit.name} && loginctl enable-linger")
    stack = services.up(settings)
    if options.json:
        secrets = {
            "user": addresses.USER,
            "password": password(settings),
            "token": access_token(settings),
        }
        return print_json(asdict(stack) | secrets)
    _print_addresses(settings, stack)


def down(*, options: Options = DEFAULTS) -> None:
    """Stop everything that strop started."""
    stopped = services.stop(load_settings(options.goal))
    if options.json:
        return print_json({"stopped": stopped})
    console.print(f"Stopped {', '.join(stopped)}." if stopped else "Nothing was running.")


def _print_addresses(settings: Settings, stack: services.Stack) -> None:
    # Output that is not a terminal often ends up in a log, such as systemd's journal.
    shown = sys.stdout.isatty()
    secret, token = (password(settings), access_token(settings)) if shown else ("PASSWORD", "TOKEN")
    ours = services.wanted()
    for name, url, sign_in in [
        ("strop", stack.strop_url, f"your name, password {secret}"),
        ("Prefect", stack.prefect_url, f"{addresses.USER}:{secret}" if "prefect" in ours else "your own"),
        (
            "MLflow",
            stack.mlflow_url,
            f"user {addresses.USER}, password {secret}" if "mlflow" in ours else "your own",
        ),
    ]:
        console.print(f"{name:8} {url}  sign in: {sign_in}")
    console.print(f"Applications use the base URL {stack.strop_url}/v1 and the API key {token}")
    if not shown:
        console.print("`strop up --json` gives the PASSWORD and the TOKEN.")
