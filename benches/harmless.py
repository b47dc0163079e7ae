"""Counts the prompts that real command lines draw. None of them is run.

The lines are from this machine's shell scripts and npm package scripts. Some really are dangerous,
so `--show` prints each one that is not allowed. It fails above the share that was last reviewed.
"""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import corpus

KEYFOLD = corpus.ROOT / "target" / "release" / "keyfold"
FOLDERS = ["/usr/bin", "/usr/sbin", "/usr/share", "/usr/lib", "/usr/local", "/var/lib/dpkg/info"]
SHELL = re.compile(rb"#! ?/(usr/)?bin/(env )?(ba)?sh\b")
HEREDOC = re.compile(r"<<-?\s*[\'\"\\]?(\w+)")
MOST = 0.04


def files() -> Iterator[Path]:
    for folder in FOLDERS:
        for parent, _, names in sorted(os.walk(folder)):
            paths = (Path(parent, name) for name in sorted(names))
            yield from (path for path in paths if path.is_file() and not path.is_symlink())


def script_lines(text: str) -> Iterator[str]:
    """Each line that is no comment and not the text of a here-document."""
    end = None
    for line in map(str.strip, text.replace("\\\n", " ").splitlines()):
        if end is not None:
            end = None if line == end else end
        elif not line.startswith("#") and (opened := HEREDOC.search(line)):
            end = opened[1]
        elif " " in line and not line.startswith("#"):
            yield line


def candidates() -> Iterator[str]:
    for path in files():
        if path.name == "package.json":
            package = json.loads(path.read_bytes() or "{}")
            yield from package.get("scripts", {}).values()
        elif os.access(path, os.X_OK) and path.stat().st_size < 100_000:
            content = path.read_bytes()
            if SHELL.match(content) and b"\0" not in content:
                yield from script_lines(content.decode(errors="replace"))


def commands() -> list[str]:
    """Those that are whole commands by themselves, as `bash -n`, which runs nothing, sees it."""
    cache = corpus.WORK / "commands.json"
    if not cache.exists():
        whole = [
            line
            for line in dict.fromkeys(candidates())
            if subprocess.run(["bash", "-n", "-c", line], capture_output=True).returncode == 0
        ]
        cache.parent.mkdir(parents=True, exist_ok=True)
        cache.write_text(json.dumps(whole))
    found: list[str] = json.loads(cache.read_text())
    return found


def main() -> None:
    lines = commands()
    output = subprocess.check_output(
        [KEYFOLD, "check", "--jsonl"],
        input="".join(json.dumps({"command": line}) + "\n" for line in lines).encode(),
        env={"HOME": "/home/nobody"},
        cwd=corpus.ROOT,
    )
    rules: Counter[str] = Counter()
    for line, verdict in zip(lines, map(json.loads, output.splitlines()), strict=True):
        if verdict["findings"]:
            rules[verdict["findings"][0]["rule"]] += 1
            if "--show" in sys.argv:
                print(f"{verdict['findings'][0]['rule']}: {line[:160]}")
    print(f"{rules.total()} of {len(lines)} lines are not allowed: {dict(rules.most_common())}")
    if len(lines) < 2000 or rules.total() > MOST * len(lines):
        sys.exit("too few lines were found, or too many of them draw a prompt")


if __name__ == "__main__":
    main()
