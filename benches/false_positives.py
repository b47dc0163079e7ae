"""Counts the lines of ordinary source code that `keyfold redact` changes.

Lines that hold a key or password (test vectors, mostly) are rightly changed, so the count is an
upper bound on mistakes. It fails above 1 line in 100,000, not counting those with a password in a
URL, which HTTP libraries have by the dozen. `--show` prints each changed line.
"""

import difflib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import corpus

KEYFOLD = corpus.ROOT / "target" / "release" / "keyfold"
BATCH = 200
URL_PASSWORD = re.compile(rb"://[^/\s]*:[^/\s]+@")


def redact(files: list[Path]) -> bytes:
    return subprocess.check_output([KEYFOLD, "redact", *files], env={})


def changed_lines(path: Path) -> list[bytes]:
    before, after = path.read_bytes().split(b"\n"), redact([path]).split(b"\n")
    if len(before) == len(after):
        return [old for old, new in zip(before, after, strict=True) if old != new]
    edits = difflib.SequenceMatcher(None, before, after).get_opcodes()
    return [
        line for kind, start, end, _, _ in edits if kind != "equal" for line in before[start:end]
    ]


def trees() -> dict[str, list[Path]]:
    """Of Rust, only the locked crates: the cache may also have a secret scanner's test keys."""
    packages = tomllib.loads((corpus.ROOT / "Cargo.lock").read_text())["package"]
    locked = {f"{package['name']}-{package['version']}" for package in packages}
    found = corpus.source_trees()
    return found | {"Rust": [path for path in found["Rust"] if locked.intersection(path.parts)]}


def main() -> None:
    all_lines = all_changed = 0
    for language, files in trees().items():
        total = changed = in_urls = 0
        for start in range(0, len(files), BATCH):
            batch = files[start : start + BATCH]
            text = b"".join(path.read_bytes() for path in batch)
            total += text.count(b"\n")
            if redact(batch) == text:
                continue
            for path in batch:
                for line in changed_lines(path):
                    changed += 1
                    in_urls += bool(URL_PASSWORD.search(line))
                    if "--show" in sys.argv:
                        print(f"{'/'.join(path.parts[-3:])}: {line.strip()[:200]!r}")
        print(f"{language}: {changed} of {total} lines changed, {in_urls} for a URL's password")
        all_lines, all_changed = all_lines + total, all_changed + changed - in_urls
    if all_changed * 100_000 > all_lines:
        sys.exit("more than 1 line in 100,000 was changed")


if __name__ == "__main__":
    main()
