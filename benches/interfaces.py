"""Times each feature by each interface, beside Hermes or a floor. `benches/run` starts it.

Names of features after the first argument pick those rows. No dangerous command is run.
"""

import logging
import os
import shutil
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterator

import guard_rows
import store_rows
from clients import WORK, Cell, Expected, Home, Row
from homes import hermes_home
from timing import table

FEATURES: dict[str, Callable[[Home], Iterator[Row]]] = {
    "redact": guard_rows.redact,
    "command": guard_rows.command,
    "code": guard_rows.code,
    "path": guard_rows.path,
    "run": store_rows.run,
    "files": store_rows.files,
    "read": store_rows.read,
    "lease": store_rows.lease,
    "scan": guard_rows.scan,
    "context": guard_rows.context,
    "memory": guard_rows.memory,
    "wrap": guard_rows.wrap,
    "skill": guard_rows.skill,
    "write": guard_rows.write,
    "set": store_rows.set_secret,
    "auth": store_rows.auth,
    "import": store_rows.imports,
    "audit": store_rows.audit,
    "profiles": store_rows.profiles,
    "doctor": store_rows.doctor,
}
COLUMNS = ["Rust", "CLI", "gateway", "hook", "MCP", "Python"]
# A cell gets rounds for the shorter time, and up to the longer one until it has had three.
ROUNDS, CELL_SECONDS, SLOW_SECONDS = 3, 0.2, 1.0
# A round is as many calls as take this long, so that the clock's own cost is lost in it.
ROUND_SECONDS, MOST_CALLS = 0.002, 2000
# When Hermes is given up on.
PATIENCE_SECONDS = 5


class TooSlow(BaseException):
    """No `Exception`, since Hermes catches those and goes on."""


def give_up(*_: object) -> None:
    raise TooSlow


def one_round(row: Row, cell: Cell, expected: Expected, calls: int) -> float:
    """The seconds for one call. A wrong answer ends the run."""
    if row.undo:
        row.undo()
    seconds, answers = cell(calls)
    for answer in [row.outcome()] if row.outcome else answers:
        if expected.present not in answer or (expected.absent and expected.absent in answer):
            sys.exit(f"{row.name}, {row.size}: not {expected}: {answers[0][-500:]}")
    return seconds / calls


def median(row: Row, cell: Cell, expected: Expected) -> float:
    """After a call that does not count, unless it is a peer's and slow."""
    last = one_round(row, cell, expected, 1)
    if last > SLOW_SECONDS and cell is row.peer[1]:
        return last
    times: list[float] = []
    start = time.monotonic()
    while time.monotonic() - start < (CELL_SECONDS if len(times) >= ROUNDS else SLOW_SECONDS):
        calls = 1 if row.undo else min(int(ROUND_SECONDS / last) + 1, MOST_CALLS)
        times.append(last := one_round(row, cell, expected, calls))
    return statistics.median(times)


def duration(seconds: float) -> str:
    for unit, scale in ("ns", 1e9), ("µs", 1e6), ("ms", 1e3):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def beside(row: Row, too_slow: set[str]) -> str:
    """A peer that was too slow for one size is not given the next."""
    name, cell, expected = row.peer
    if row.name not in too_slow:
        try:
            signal.alarm(PATIENCE_SECONDS if name == "Hermes" else 0)
            return f"{name}: {duration(median(row, cell, expected or row.expected))}"
        except TooSlow:
            too_slow.add(row.name)
        finally:
            signal.alarm(0)
    return f"{name}: over {PATIENCE_SECONDS} s"


def measured(feature: str) -> Iterator[list[str]]:
    too_slow: set[str] = set()
    hermes_home("default")
    # A home of its own, so that its times do not depend on which other features are run.
    with Home(feature) as home:
        for row in FEATURES[feature](home):
            times = [
                duration(median(row, row.cells[name], row.expected)) if name in row.cells else ""
                for name in COLUMNS
            ]
            yield [row.name, row.size, *times, beside(row, too_slow)]
            if row.undo:
                row.undo()


def main() -> None:
    features = sys.argv[2:] or list(FEATURES)
    if not FEATURES.keys() >= set(features):
        sys.exit(f"the features are: {' '.join(FEATURES)}")
    logging.disable()
    signal.signal(signal.SIGALRM, give_up)
    shutil.rmtree(WORK, ignore_errors=True)
    (WORK / "project").mkdir(parents=True)
    sys.argv[1] = os.path.abspath(sys.argv[1])
    os.chdir(WORK / "project")
    rows = (row for feature in dict.fromkeys(features) for row in measured(feature))
    table(["one call", "size", *COLUMNS, "beside"], rows)
    shutil.rmtree(WORK)


if __name__ == "__main__":
    main()
