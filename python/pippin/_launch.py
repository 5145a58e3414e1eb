"""The command line of a drop-in, which runs a script unchanged."""

import argparse
import os
import runpy
import sys
from collections.abc import Callable

from pippin._core import Error


def run_script(package: str, replaced: str, overridden: str, enable: Callable[..., None]) -> None:
    parser = argparse.ArgumentParser(
        prog=f"python -m {package}",
        description=f"Runs a script with Pippin in the place of {replaced}.",
    )
    parser.add_argument("--devices", help=f"overrides each model's {overridden}")
    parser.add_argument("--precision", help="as for pippin.load")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--memory-limit", help="bytes, or a size such as 512M")
    parser.add_argument("--borrow-weights", action="store_true", help="keep no packed copies")
    parser.add_argument("command", nargs=argparse.PARSER, metavar="SCRIPT.py")
    args = parser.parse_args()

    script = args.command[0]
    if not os.path.exists(script):
        parser.error(f"{script} does not exist")
    try:
        enable(
            devices=args.devices,
            precision=args.precision,
            threads=args.threads,
            memory_limit=args.memory_limit,
            borrow_weights=args.borrow_weights,
        )
    except Error as error:
        parser.error(str(error))
    sys.argv = args.command
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    runpy.run_path(script, run_name="__main__")
