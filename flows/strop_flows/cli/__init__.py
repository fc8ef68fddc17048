"""The `strop` command. Each command's module loads only when it is run, so that help is instant."""

import gc
import io
import logging
import sys

from cyclopts import App, CycloptsError, Group

import strop.errors

COMMANDS = {
    "Learn from labels": {
        "demo": ("demo:demo", "Run the whole loop on the bundled sample."),
        "import": ("labels:import_", "Store logs, ratings and preferences."),
        "learn": ("learn:learn", "Label logs with a scorer or a judge, and train."),
        "run": ("reward:run", "Extract, validate, train, evaluate and gate a reward model."),
        "evaluate": ("reward:evaluate", "Measure a reward model on a labelled file."),
        "score": ("reward:score", "Score rows of prompt and output."),
    },
    "Sharpen answers": {
        "sharpen": ("sharpen:sharpen", "Get a better answer to a prompt."),
        "tune": ("tune:tune", "Learn which templates and how many samples pay."),
        "bootstrap": ("bootstrap:bootstrap", "Turn bare prompts into pairs."),
        "export": ("bootstrap:export", "Write winners as SFT and DPO files."),
    },
    "Improve a prompt or an agent": {
        "try": ("trying:try_", "Find out whether your own change is better."),
        "bench": ("behaviour:bench", "Run or list behaviour cases."),
        "improve": ("behaviour:improve", "Write and verify a guidance patch."),
        "mine": ("mining:mine", "Find failures and complaints, by cause."),
        "evolve": ("evolve:evolve", "Evolve a skill, tool description or prompt."),
    },
    "Decide": {
        "status": ("release:status", "Show what there is, and the best next step."),
        "history": ("release:history", "Show the ledger."),
        "approve": ("release:approve", "Promote a proposal."),
        "reject": ("release:reject", "Turn a proposal down."),
        "rollback": ("release:rollback", "Go back to the champion before."),
    },
    "Operate": {
        "up": ("stack:up", "Start the servers and the schedules."),
        "down": ("stack:down", "Stop everything that strop started."),
        "serve": ("serve:serve", "Run the endpoint and review pages alone."),
        "forget": ("forget:forget", "Delete a conversation, or all of one user's."),
        "monitor": ("upkeep:monitor", "Check the champions against new labels."),
        "reembed": ("upkeep:reembed", "Move to new features."),
        "doctor": ("upkeep:doctor", "Name what is wrong, and the remedy."),
        "backup": ("upkeep:backup", "Save the database and artifacts to one file."),
        "restore": ("upkeep:restore", "Load a backup into an empty home."),
    },
}

# `--version` belongs to the commands that take a model's version.
app = App(
    name="strop",
    help="Make a local LLM application better from its own logs.",
    help_format="plaintext",
    version_flags=[],
    result_action="return_value",
)
for _title, _commands in COMMANDS.items():
    _group = Group.create_ordered(_title)
    for _order, (_name, (_target, _help)) in enumerate(_commands.items()):
        app.command(f"strop_flows.cli.{_target}", name=_name, help=_help, group=_group, sort_key=_order)


def main(arguments: list[str] | None = None) -> int:
    # Loading torch, MLflow and Prefect makes millions of lasting objects, which frequent collections walk in vain.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)
    try:
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except CycloptsError as error:
        print(f"strop: {error}", file=sys.stderr)
        return 2
    except strop.errors.StropError as error:
        print(f"strop: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 141
