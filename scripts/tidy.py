"""Runs clang-tidy on the C++ files that differ from main, or else on those of the last commit."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# clang can't read g++'s precompiled headers.
PRECOMPILED_HEADER = re.compile(r" -Winvalid-pch| -include \S*cmake_pch\S*")


def git(*arguments: str) -> list[str]:
    """The lines that git prints: none, if it fails."""
    result = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True)
    return result.stdout.splitlines() if result.returncode == 0 else []


def changed_files() -> set[Path]:
    base = git("merge-base", "HEAD", "main") or git("merge-base", "HEAD", "origin/main")
    if not base:
        return set()
    names = git("diff", "--name-only", base[0]) + git("ls-files", "--others", "--exclude-standard")
    return {ROOT / name for name in names or git("diff", "--name-only", "HEAD~")}


def sources_in(file: Path) -> list[Path]:
    """Each is checked by itself, which also shows that it doesn't lean on its neighbours."""
    if file.parent.name != "Unity":
        return [file.resolve()]
    return [Path(name).resolve() for name in re.findall(r'#include "(.+)"', file.read_text())]


def read_commands(build: Path) -> dict[Path, dict[str, str]]:
    """One command for each of Pippin's sources. For a leaf kernel, its widest instruction set's."""
    commands = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        command = PRECOMPILED_HEADER.sub("", entry["command"])
        for source in sources_in(Path(entry["directory"], entry["file"])):
            if source.is_relative_to(ROOT) and not source.is_relative_to(ROOT / "build"):
                own = command.replace(entry["file"], str(source))
                commands[source] = entry | {"file": str(source), "command": own}
    return commands


def sources_covering(changed: set[Path], sources: list[Path]) -> list[Path]:
    """The changed sources, and for each changed header one source that includes it."""
    chosen = [source for source in sources if source in changed]
    for header in (path for path in changed if path.suffix in (".h", ".hpp")):
        include = re.compile(
            rf'#include ["<]({header.parent.name}/|\S*/{header.parent.name}/)?'
            rf'{re.escape(header.name)}[">]'
        )
        users = (source for source in chosen + sources if include.search(source.read_text()))
        if (user := next(users, None)) and user not in chosen:
            chosen.append(user)
    return chosen


def is_clean(source: Path, database: str) -> bool:
    command = ["clang-tidy-19", "--quiet", "-p", database, str(source)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a configured build folder")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--all", action="store_true", help="check every file")
    arguments = parser.parse_args()

    commands = read_commands(arguments.build)
    sources = sorted(commands)
    changed = changed_files()
    if changed and not arguments.all and ROOT / ".clang-tidy" not in changed:
        sources = sources_covering(changed, sources)
    print(f"clang-tidy: {len(sources)} of {len(commands)} files", flush=True)

    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(arguments.jobs) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))
        verdicts = list(pool.map(lambda source: is_clean(source, database), sources))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
