"""Runs work in a forked process, so that a crash or a hang costs one item and not the run."""

import multiprocessing
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CPU_SECONDS = 60  # For one item. The slowest take about a second.
WAITING_SECONDS = 600  # Catches a deadlock, which uses no CPU.


@dataclass(frozen=True)
class Died:
    cause: str


def isolated(
    work: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[tuple[Item, Result | Died]]:
    """Yields each item with its result, in order. Temporary files last as long as their item."""
    context = multiprocessing.get_context("fork")
    done = 0
    while done < len(items):
        receiver, sender = context.Pipe(duplex=False)
        with tempfile.TemporaryDirectory() as scratch, receiver:
            worker = context.Process(target=_serve, args=(work, items[done:], sender, scratch))
            worker.start()
            sender.close()
            try:
                while done < len(items):
                    # Short waits, so that time spent suspended isn't taken for a hang.
                    if not any(receiver.poll(1) for _ in range(WAITING_SECONDS)):
                        worker.terminate()
                    yield items[done], receiver.recv()
                    done += 1
            except EOFError:
                worker.join()
                yield items[done], Died(_cause_of_death(worker.exitcode or 0))
                done += 1
            finally:
                worker.kill()
                worker.join()


def _serve(
    work: Callable[[Item], Result], items: Sequence[Item], results: Connection, scratch: str
) -> None:
    for item in items:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        with tempfile.TemporaryDirectory(dir=scratch) as tempfile.tempdir:
            results.send(work(item))


def _cause_of_death(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exited with status {exit_code}"
    if -exit_code in (signal.SIGPROF, signal.SIGTERM):
        return "hung"
    return f"crashed with {signal.Signals(-exit_code).name}"
