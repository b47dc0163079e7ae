"""Tries each limit on input from both sides, and the worst shapes beneath it, under caps.

Usage: limits.py BINARY [WORD...]

With words, it runs only the cases that have one in their name. It needs GNU time and prlimit.
"""

import sys
import tempfile
from http.client import HTTPException
from pathlib import Path

import limits_gateway
import limits_guards
import limits_stores
import limits_streams
from harness import expect
from limits_trial import Case, Trial

CASES = [*limits_stores.CASES, *limits_guards.CASES, *limits_streams.CASES, *limits_gateway.CASES]
# Ten times the input may cost this many times as much, once the cost is large enough to tell.
GROWTH, TELLING_S, TELLING_MB = 30, 1.0, 100


def attempt(binary: Path, case: Case, size: int) -> tuple[Trial, str]:
    with tempfile.TemporaryDirectory(prefix="keyfold-limits-") as folder:
        trial = Trial(binary, Path(folder), case.cap_s)
        try:
            case.act(trial, size)
            expect(trial.peak_mb <= case.cap_mb, f"over its cap of {case.cap_mb} MB")
        except (AssertionError, HTTPException, LookupError, OSError, ValueError) as error:
            return trial, str(error) if isinstance(error, AssertionError) else repr(error)
        return trial, ""


def measure(binary: Path, case: Case) -> tuple[float, bool]:
    """Prints the case's line, and returns the processor time it took and whether it held."""
    trial, fault = attempt(binary, case, case.size)
    cost, total_s = f"{trial.seconds:6.2f} s {trial.peak_mb:5.0f} MB", trial.total_s
    if case.scales:
        tenth, lesser = attempt(binary, case, case.size // 10)
        cost += f"   a tenth: {tenth.seconds:5.2f} s {tenth.peak_mb:4.0f} MB"
        total_s += tenth.total_s
        if trial.seconds > max(TELLING_S, GROWTH * tenth.seconds):
            fault = fault or "its time grows faster than its input"
        if trial.peak_mb > max(TELLING_MB, GROWTH * tenth.peak_mb):
            fault = fault or "its memory grows faster than its input"
        fault = fault or (lesser and f"at a tenth, {lesser}")
    print(f"{'FAIL' if fault else 'ok':4} {case.name:42}{cost}   {fault}".rstrip(), flush=True)
    return total_s, not fault


def main(binary: str, *words: str) -> int:
    cases = [case for case in CASES if not words or any(word in case.name for word in words)]
    expect(cases, "no case has such a name")
    seconds, held = zip(*(measure(Path(binary).resolve(), case) for case in cases), strict=True)
    print(f"{sum(held)} of {len(cases)} held, in {sum(seconds):.0f} s of keyfold's processor time")
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
