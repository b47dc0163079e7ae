"""How `limits.py` runs a case: in a scratch home, under caps, and with its cost counted."""

import json
import os
import re
import resource
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count, repeat
from pathlib import Path
from typing import IO, Any

from harness import Gateway, environment, expect, fake, serve

KIB, MIB = 1 << 10, 1 << 20
# It counts what is only reserved too, and the shell parser's stack is 1 GiB for 1 MiB of text.
# So this stops a runaway, and a case's own cap is on what was resident.
DATA = 2560 * MIB
WALL_S = 90
PROFILE = "home/profiles/acme"
KEY = fake("limits")

Input = str | bytes | Iterable[bytes]
Shape = Callable[[int], str]


def encoded(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def repeated(unit: str, start: str = "", end: str = "") -> Shape:
    """Text that has as many units as fit in a size."""
    return lambda size: start + unit * ((size - len(start + end)) // len(unit.encode())) + end


def numbered(unit: Callable[[int], str], start: str = "", end: str = "") -> Shape:
    """The same, with units that differ."""

    def shape(size: int) -> str:
        units, room = [], size - len(start + end)
        for text in map(unit, count()):
            room -= len(text)
            if room < 0:
                break
            units.append(text)
        return start + "".join(units) + end

    return shape


def nested(opening: str, core: str, closing: str) -> Shape:
    def shape(size: int) -> str:
        depth = (size - len(core)) // len(opening + closing)
        return opening * depth + core + closing * depth

    return shape


def stream(unit: bytes, size: int | None = None) -> Iterator[bytes]:
    """About `size` bytes that are never all in memory, or with none no end."""
    chunk = unit * max(1, 64 * KIB // len(unit))
    return repeat(chunk) if size is None else repeat(chunk, size // len(chunk))


def has(output: str | bytes, part: str | bytes) -> None:
    expect(encoded(part) in encoded(output), f"no {part[:60]!r} in {output[:200]!r}")


def same(output: str | bytes, wanted: str | bytes) -> None:
    told = f"got {len(output)} bytes, {output[:80]!r}; wanted {len(wanted)}, {wanted[:80]!r}"
    expect(encoded(output) == encoded(wanted), told)


def feed(pipe: IO[bytes], data: Input) -> None:
    with suppress(BrokenPipeError), pipe:
        for chunk in [encoded(data)] if isinstance(data, str | bytes) else data:
            pipe.write(chunk)
            pipe.flush()


@dataclass
class Trial:
    """The cost is that of its dearest call."""

    binary: Path
    scratch: Path
    cap_s: int
    seconds: float = 0
    total_s: float = 0
    peak_mb: float = 0
    ended: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self.write(f"{PROFILE}/.env", f"API_TOKEN={KEY}\n")
        (self.scratch / "work").mkdir()

    def path(self, name: str) -> Path:
        path = self.scratch / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name: str, data: str | bytes) -> str:
        self.path(name).write_bytes(encoded(data))
        return str(self.path(name))

    def count(self, seconds: float, peak_kib: int) -> None:
        self.total_s += seconds
        self.seconds = max(self.seconds, seconds)
        self.peak_mb = max(self.peak_mb, peak_kib * KIB / 1e6)

    def run(
        self, words: str, *more: str, stdin: Input = b"", status: int = 0, says: str = ""
    ) -> bytes:
        """Returns standard output. `says` is a pattern that one of the two streams must have."""
        out, errors, usage = (self.scratch / name for name in ("stdout", "stderr", "usage"))
        # A child of this process would inherit its ru_maxrss, so GNU time stands between them.
        timed = ["time", "--quiet", "--format=%U %S %M", f"--output={usage}"]
        caps = ["prlimit", "--core=0", f"--data={DATA}", f"--cpu={self.cap_s}:{self.cap_s + 1}"]
        own = {"KEYFOLD_HOME": str(self.scratch / "home"), "KEYFOLD_PROFILE": "acme"}
        name = words[:40].strip()
        self.ended.clear()
        with out.open("wb") as stdout, errors.open("wb") as stderr:
            process = subprocess.Popen(
                [*timed, *caps, str(self.binary), *words.split(), *more],
                cwd=self.scratch / "work",
                env=environment(self.scratch) | own,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        feeder = threading.Thread(target=feed, args=(process.stdin, stdin))
        feeder.start()
        try:
            code = process.wait(WALL_S)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"`{name}` did not end in {WALL_S} s") from None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            self.ended.set()
            feeder.join()
        user, system, peak = usage.read_text().split()
        self.count(float(user) + float(system), int(peak))
        output, complaint = out.read_bytes(), errors.read_bytes()
        shown = complaint[:200] + output[:200]
        if code > 128:
            raise AssertionError(f"`{name}` died of {signal.Signals(code - 128).name}: {shown!r}")
        expect(b"panicked" not in complaint, f"`{name}` panicked: {shown!r}")
        expect(code == status, f"`{name}` gave status {code}, not {status}: {shown!r}")
        is_said = any(re.search(says.encode(), text) for text in (complaint, output))
        expect(is_said, f"`{name}` does not say {says!r}: {shown!r}")
        return output

    def report(self, words: str, *more: str, stdin: Input = b"", status: int = 0) -> Any:  # noqa: ANN401
        return json.loads(self.run(f"{words} --json", *more, stdin=stdin, status=status))

    def until(self, data: Iterable[bytes], last: bytes) -> Iterator[bytes]:
        """Input that stays open until the output has `last` in it."""
        yield from data
        seen = b""
        with (self.scratch / "stdout").open("rb") as output:
            while last not in seen and not self.ended.is_set():
                time.sleep(0.02)
                seen = seen[-len(last) :] + output.read()

    @contextmanager
    def gateway(self) -> Iterator[tuple[Gateway, str]]:
        """One with a service token, which must still be answered afterwards."""
        with serve(self.binary, "") as gateway:
            pid = gateway.process.pid
            resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
            resource.prlimit(pid, resource.RLIMIT_DATA, (DATA, DATA))
            resource.prlimit(pid, resource.RLIMIT_CPU, (self.cap_s, self.cap_s + 1))
            token = gateway.add_profile("acme")
            try:
                yield gateway, token
                gateway.call(token, "POST", "/v1/check", {"command": "true"})
            finally:
                ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
                peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
                self.count(
                    sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak[1]) if peak else 0
                )


Act = Callable[[Trial, int], object]


@dataclass(frozen=True)
class Case:
    name: str
    act: Act
    size: int = 0
    # Whether it also runs at a tenth of the size, to show how its cost grows.
    scales: bool = False
    cap_s: int = 5
    cap_mb: int = 512
