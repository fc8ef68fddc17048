"""Time each command, Python call and endpoint on small and large made-up inputs: `make bench`."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.timing import calls, commands, pages
from benchmarks.timing.clock import Row, command
from benchmarks.workspace import write_results
from strop_flows.cli.terminal import print_table
from tests.scripted_llm import ScriptedLLM


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outputs", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument(
        "--only-outputs", action="store_true", help="time import, extraction and validation alone"
    )
    parser.add_argument(
        "--messages", type=int, default=1_000_000, help="how many are stored behind the pages"
    )
    parser.add_argument("--only-pages", action="store_true", help="time the pages and searches alone")
    arguments = parser.parse_args()
    parts: list[Callable[[], Iterator[Row]]] = [
        commands.reward,
        commands.sharpening,
        commands.agents,
        calls.python,
        calls.endpoints,
        commands.upkeep,
    ]
    parts = ([] if arguments.only_outputs else parts) + [
        partial(commands.stored_outputs, n) for n in arguments.outputs
    ]
    if not arguments.only_outputs:
        parts = ([] if arguments.only_pages else parts) + [partial(pages.pages, arguments.messages)]
    llm, rows = ScriptedLLM(commands.stand_in), []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(STROP_HOME=f"{folder}/home", STROP_FEATURES__PRESET="fast")
        os.environ.update(STROP_CHAT__URL=llm.url, STROP_CHAT__MODEL="scripted")
        os.environ.update(STROP_EVOLVE__SIMILARITY="0")
        try:
            rows.append(command("a new home", "status"))
            for row in (row for part in parts for row in part()):
                print(*row, file=sys.stderr)
                rows.append(row)
        finally:
            rows.append(command("", "down"))
            llm.close()
    print_table(
        ["what", "input", "seconds", "peak MB"], [(w, size, f"{s:.3f}", mb) for w, size, s, mb in rows]
    )
    write_results("timing", {"rows": rows})


if __name__ == "__main__":
    main()
