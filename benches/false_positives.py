"""Counts the lines of ordinary source code that `keyfold redact` changes.

Lines that hold a key or password (test vectors, mostly) are rightly changed, so the count is an
upper bound on mistakes. It fails above 1 line in 100,000, not counting those with a password in a
URL or inside a PEM private key, which HTTP and TLS libraries have by the dozen. `--show` prints
each changed line.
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
PRIVATE_KEY = re.compile(rb"BEGIN [A-Z ]*PRIVATE KEY-----((?:(?!-----).)*)-----END ", re.DOTALL)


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
        total = changed = sure = 0
        for start in range(0, len(files), BATCH):
            batch = files[start : start + BATCH]
            text = b"".join(path.read_bytes() for path in batch)
            total += text.count(b"\n")
            if redact(batch) == text:
                continue
            for path in batch:
                keys = b"".join(PRIVATE_KEY.findall(path.read_bytes())).split(b"\n")
                for line in changed_lines(path):
                    changed += 1
                    sure += line in keys or bool(URL_PASSWORD.search(line))
                    if "--show" in sys.argv:
                        print(f"{'/'.join(path.parts[-3:])}: {line.strip()[:200]!r}")
        print(f"{language}: {changed} of {total} lines changed, {sure} in a URL or private key")
        all_lines, all_changed = all_lines + total, all_changed + changed - sure
    if all_changed * 100_000 > all_lines:
        sys.exit("more than 1 line in 100,000 was changed")


if __name__ == "__main__":
    main()
