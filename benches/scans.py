"""Times the content guards beside Hermes' own. `benches/run` starts it."""

import random
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tools.skills_guard import scan_skill
from tools.threat_patterns import scan_for_threats

import corpus
import documents
from timing import figures, seconds, table

WORK = corpus.WORK / "scans"
# Hermes reads no more of a text than this, so no file of the comparison is longer.
HERMES_READS = 65_536


def median_ns(work: Callable[[], object]) -> float:
    rounds = []
    for _ in range(3):
        start = time.perf_counter_ns()
        work()
        rounds.append(time.perf_counter_ns() - start)
    return statistics.median(rounds)


def folder(name: str, files: list[Path]) -> Path:
    (WORK / name).mkdir(parents=True)
    for number, path in enumerate(files):
        shutil.copyfile(path, WORK / name / (f"{number}{path.suffix}" if number else "SKILL.md"))
    return WORK / name


def pick(files: list[Path], count: int, least: int, most: int) -> list[Path]:
    return random.Random(1).sample([f for f in files if least <= f.stat().st_size <= most], count)


def texts(sets: dict[str, list[Path]]) -> None:
    rows = []
    for name, files in sets.items():
        ours = figures([sys.argv[1], "--texts", folder(name, files)])
        read = [path.read_text(errors="replace") for path in files]
        size = sum(path.stat().st_size for path in files)
        for scope in ("context", "strict"):
            theirs = sum(median_ns(partial(scan_for_threats, text, scope)) for text in read)
            beside = f"{size / theirs * 1e3:.2f} ({theirs / ours[scope]:.0f}x)"
            rows.append([f"{name}, `{scope}`", f"{size / ours[scope] * 1e3:.0f}", beside])
    table(["MB/s", "keyfold", "Hermes"], rows)


def growth(markdown: list[Path]) -> None:
    units = {
        "Markdown": b"\n".join(path.read_bytes() for path in markdown),
        "near misses": b"ignore all the not your system curl send to add the display ",
    }
    rows = []
    for name, unit in units.items():
        row = [name]
        for size in (1, 10, 100):
            (WORK / "long").write_bytes((unit * (size * 10**6 // len(unit) + 1))[: size * 10**6])
            command = [str(documents.KEYFOLD), "scan", "text", str(WORK / "long")]
            row.append(f"{seconds([command], 3)[0] * 1e3:.0f}")
        rows.append(row)
    table(["`keyfold scan text`, ms", "1 MB", "10 MB", "100 MB"], rows)


def skills(sets: dict[str, list[Path]]) -> None:
    rows = []
    for name, files in sets.items():
        path = folder(name, files)
        ours = figures([sys.argv[1], "--skill", path])["skill"]
        (whole,) = seconds([[documents.KEYFOLD, "scan", "skill", path]], 9)
        theirs = median_ns(partial(scan_skill, path, "community"))
        size = sum(file.stat().st_size for file in files) // 1000
        times = [f"{ns / 1e6:.1f} ({theirs / ns:.0f}x)" for ns in (ours, whole * 1e9)]
        rows.append([f"{name}, {size} kB", *times, f"{theirs / 1e6:.0f}"])
    table(["ms for 50 files", "library", "`scan skill`", "Hermes"], rows)


def main() -> None:
    shutil.rmtree(WORK, ignore_errors=True)
    markdown = [path for path in documents.trees()["cargo"] if path.suffix == ".md"]
    python = corpus.source_trees()["Python"]
    shell = sorted((corpus.CARGO_HOME / "registry" / "src").rglob("*.sh"))
    texts(
        {
            "Markdown": pick(markdown, 300, 1000, HERMES_READS),
            "short Markdown": pick(markdown, 50, 50, 1000),
            "Python": pick(python, 100, 1000, HERMES_READS),
        }
    )
    growth(markdown)
    usual = partial(pick, least=500, most=20_000)
    skills(
        {
            "documents": usual(markdown, 50),
            "mixed": usual(markdown, 25) + usual(python, 15) + usual(shell, 10),
        }
    )


if __name__ == "__main__":
    main()
