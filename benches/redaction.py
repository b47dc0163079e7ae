"""Times keyfold beside its peers and prints Markdown tables. `benches/run` starts it."""

import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import corpus
from timing import Command, figures, seconds, table

HOME = corpus.WORK / "home"
KEYFOLD: Command = [corpus.ROOT / "target" / "release" / "keyfold", "--home", HOME]
RIPGREP: Command = ["rg", "-a", "-F", "-f", HOME / "profiles" / "v1000" / "values.txt"]
KINGFISHER: Command = [
    *("kingfisher", "scan", "--no-validate", "--no-update-check", "--no-dedup", "--redact"),
    *("--jobs", "1", "-f", "jsonl"),
]


def speeds(commands: Sequence[Command], path: Path, rounds: int) -> list[float]:
    """Megabytes a second."""
    taken = seconds([[*command, path] for command in commands], rounds)
    return [path.stat().st_size / 1e6 / one for one in taken]


def redact(values: int) -> Command:
    return [*KEYFOLD, "redact", "-p", f"v{values}"]


def check_masks(path: Path) -> None:
    """A fast filter that misses the planted values would prove nothing."""
    output = subprocess.check_output([*redact(1000), path])
    if b"using [REDACTED:SERVICE_" not in output or any(
        v.encode() in output for v in corpus.values(10)
    ):
        sys.exit(f"a planted value survived in {path}")


def peak_megabytes(path: Path) -> float:
    """The resident high-water mark once the whole file has gone through a pipe."""
    with subprocess.Popen(redact(1000), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as child:
        subprocess.run(["cat", path], stdout=child.stdin, check=True)
        status = Path(f"/proc/{child.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1000


def main() -> None:
    real = {name: corpus.real(name) for name in corpus.REAL}
    hostile = corpus.hostile()
    start_up = seconds(
        [["sh", "-c", "/bin/true"], [*KEYFOLD, "run", "-p", "v50", "--", "true"]], 1000
    )
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    throughput, scaling, messages, ordinary, reads = [], [], [], [], []
    for name, path in real.items():
        check_masks(path)
        commands = [redact(10), redact(1000), redact(10_000), redact(1001), RIPGREP]
        few, ours, many, short, rg = speeds(commands, path, 9)
        [kingfisher] = speeds([KINGFISHER], path, 3)
        hermes = figures([sys.executable, Path(__file__).with_name("hermes.py"), path])
        library = figures([sys.argv[1], HOME, "v1000", path])
        peers = [
            f"{p:.{0 if p > 20 else 1}f} ({ours / p:.{2 if ours < 20 * p else 0}f}x)"
            for p in (rg, kingfisher, 1000 / hermes["byte"])
        ]
        throughput.append([name, f"{ours:.0f}", *peers])
        scaling.append([name, f"{few:.0f}", f"{many:.0f}", f"{few / many:.2f}x", f"{short:.0f}"])
        ratio = hermes["message"] / library["message"]
        messages.append(
            [
                name,
                f"{library['message']:.0f}",
                f"{library['feed']:.0f}",
                f"{hermes['message']:.0f} ({ratio:.0f}x)",
            ]
        )
        ordinary.append(ours)
        reads.append((library["get_secret"], hermes["get_secret"]))
    table(["MB/s", "keyfold", "ripgrep", "kingfisher", "Hermes"], throughput)
    table(["MB/s", "10 values", "10,000 values", "slower by", "1,000 and a short one"], scaling)
    table(["ns for 200 bytes", "`redact`", "`feed`", "Hermes"], messages)

    hard = {name: speeds([redact(1000)], path, 3)[0] for name, path in hostile.items()}
    rows = [[name, f"{speed:.0f}", f"{ordinary[0] / speed:.1f}x"] for name, speed in hard.items()]
    table(["nothing but", "MB/s", "slower than source by"], rows)

    sh, run = start_up
    ours, theirs = (statistics.median(side) for side in zip(*reads, strict=True))
    peak = max(peak_megabytes(path) for path in [*real.values(), *hostile.values()])
    table(
        ["", "keyfold", "beside"],
        [
            [
                "`run -- true`, 50 secrets",
                f"{run * 1e3:.2f} ms ({run / sh:.1f}x)",
                f"`sh -c /bin/true`: {sh * 1e3:.2f} ms",
            ],
            ["`get_secret`", f"{ours:.0f} ns", f"Hermes: {theirs:.0f} ns ({theirs / ours:.0f}x)"],
            ["peak memory, any of these inputs", f"{peak:.1f} MB", ""],
        ],
    )


if __name__ == "__main__":
    main()
