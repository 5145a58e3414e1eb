"""Generated files, made on first use and kept under `build/models`. Delete one to remake it."""

import contextlib
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / "build" / "models"


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """The file or folder `name`, which `write` creates at the path it is given if it is missing.

    It is written aside and then renamed, so an interrupted run leaves nothing that looks finished.
    Whatever `write` prints goes to stderr, because stdout is for results.
    """
    path = FOLDER / name
    if not path.exists():
        print(f"generating {path}", file=sys.stderr)
        FOLDER.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=FOLDER, prefix=".partial-") as scratch,
            contextlib.redirect_stdout(sys.stderr),
        ):
            draft = Path(scratch) / name
            write(draft)
            draft.rename(path)
    return path
