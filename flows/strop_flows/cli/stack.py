"""Commands that start and stop the background processes."""

from strop.settings import load_settings
from strop_flows.cli.terminal import DEFAULTS, Options, console, print_json
from strop_flows.stack import services


def down(*, options: Options = DEFAULTS) -> None:
    """Stop everything that strop started."""
    stopped = services.stop(load_settings(options.goal))
    if options.json:
        return print_json({"stopped": stopped})
    console.print(f"Stopped {', '.join(stopped)}." if stopped else "Nothing was running.")
