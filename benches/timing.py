"""What the benchmarks share: timing commands, and printing Markdown tables."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

Command = Sequence[str | Path]

# What `keyfold scan` and kingfisher exit with when they find something.
FOUND = (4, 200)


def seconds(
    commands: Sequence[Command],
    rounds: int,
    before: Callable[[], object] = lambda: None,
    stdin: Path = Path(os.devnull),
) -> list[float]:
    """The median wall time of each command. They take turns, after a round that does not count."""
    times: list[list[float]] = [[] for _ in commands]
    quiet = [
        (os.POSIX_SPAWN_OPEN, fd, os.devnull if fd else stdin, os.O_RDWR, 0) for fd in (0, 1, 2)
    ]
    for _ in range(rounds + 1):
        for taken, command in zip(times, commands, strict=True):
            before()
            start = time.perf_counter()
            _, status = os.waitpid(
                os.posix_spawnp(command[0], tuple(command), os.environ, file_actions=quiet), 0
            )
            taken.append(time.perf_counter() - start)
            if os.waitstatus_to_exitcode(status) not in (0, *FOUND):
                sys.exit(f"failed: {command}")
    return [statistics.median(taken[1:]) for taken in times]


def figures(command: Command) -> dict[str, float]:
    parsed: dict[str, float] = json.loads(subprocess.check_output(command))
    return parsed


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in [headings, ["---"] * len(headings), *rows]:
        print("| " + " | ".join(row) + " |")
    print(flush=True)
