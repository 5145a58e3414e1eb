"""`python -m pippin.coreml SCRIPT.py`: runs a script that predicts with coremltools, unchanged."""

import argparse
import os
import runpy
import sys

from pippin import Error
from pippin.coreml import enable


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m pippin.coreml",
        description="Runs a script with Pippin in the place of Apple's Core ML runtime.",
    )
    parser.add_argument("--devices", help="overrides each model's compute units")
    parser.add_argument("--precision", help="auto, f32 or declared")
    parser.add_argument("--threads", type=int)
    parser.add_argument("command", nargs=argparse.PARSER, metavar="SCRIPT.py")
    args = parser.parse_args()

    script = args.command[0]
    if not os.path.exists(script):
        parser.error(f"{script} does not exist")
    try:
        enable(devices=args.devices, precision=args.precision, threads=args.threads)
    except Error as error:
        parser.error(str(error))
    sys.argv = args.command
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
