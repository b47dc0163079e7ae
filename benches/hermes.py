"""Times Hermes Agent's redactor and `get_secret` in process, and prints nanoseconds as JSON."""

import json
import statistics
import sys
import time
import timeit
from pathlib import Path

from agent import secret_scope
from agent.redact import redact_terminal_output

import corpus

MESSAGES = 20_000
MESSAGE_BYTES = 200
# At a few megabytes a second, a whole file would take minutes. These are spread evenly over it.
SLICES = 80
SLICE_BYTES = 100_000


def per_slice(path: Path, count: int, size: int) -> float:
    text = path.read_bytes()
    step = len(text) // count
    slices = [text[n * step : n * step + size].decode(errors="replace") for n in range(count)]
    start = time.perf_counter_ns()
    for piece in slices:
        redact_terminal_output(piece, "env")
    return (time.perf_counter_ns() - start) / count


def read_secret() -> float:
    secret_scope.set_multiplex_active(True)
    secret_scope.set_secret_scope(
        {f"SERVICE_{n}_TOKEN": v for n, v in enumerate(corpus.values(1000))}
    )
    names = {"get_secret": secret_scope.get_secret}
    rounds = timeit.repeat("get_secret('SERVICE_7_TOKEN')", globals=names, number=200_000)
    return statistics.median(rounds) / 200_000 * 1e9


if __name__ == "__main__":
    source = Path(sys.argv[1])
    figures = {
        "byte": per_slice(source, SLICES, SLICE_BYTES) / SLICE_BYTES,
        "message": per_slice(source, MESSAGES, MESSAGE_BYTES),
        "get_secret": read_secret(),
    }
    print(json.dumps(figures))
