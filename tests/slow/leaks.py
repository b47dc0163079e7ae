"""Traces a program, and fails if keyfold puts a secret in an argument list or a stray file.

Every secret in the tests has `fake` in it. `.ci/full` runs the black-box suites through this.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator

MARKER = "fake"
CALL = re.compile(r"\d+<(?P<program>[^>]*)> (?P<name>\w+)\((?P<rest>.*)")
TEXT = re.compile(r'"((?:[^"\\]|\\.)*)"')
FILE = re.compile(r"(?P<number>\d+)<(?P<path>/[^>]*)>")
# An audited command has the test's own words. Each test searches those for its values as it ends.
SUBJECT = re.compile(r'\\"subject\\":.*?\\",\\"verdict')
# The names of its threads, and that of a sandbox's launcher as it starts.
OURS = ("keyfold", "tokio-", "exe")
# Where values belong: a profile's own files, the copies that a command gets, and a terminal.
HOMES = re.compile(
    r"/profiles/[^/]+/|/keyfold-files|^/run/keyfold/files/|^/dev/(pts|ptmx|tty|null)"
)


def leaks(trace: Iterable[str], seen: Counter[str]) -> Iterator[str]:
    typed: set[str] = set()
    for call in filter(None, map(CALL.match, trace)):
        texts = TEXT.findall(call["rest"])
        if not call["program"].startswith(OURS):
            # What a test has typed into keyfold's own arguments is passed on as it is.
            if call["name"] == "execve" and texts and texts[0].endswith("keyfold"):
                typed.update(texts)
            continue
        seen[call["name"]] += 1
        if call["name"] == "execve":
            scripts = texts[3:] if texts[2:3] == ["-c"] else []
            if any(MARKER in text for text in set(texts[1:]) - typed - set(scripts)):
                yield call[0]
        elif (file := FILE.match(call["rest"])) and MARKER in SUBJECT.sub("", call["rest"]):
            if file["number"] != "1" and not HOMES.search(file["path"]):
                yield call[0]


def main() -> None:
    planted = ['1<keyfold> execve("/bin/ssh", ["ssh", "fake-a"])', '1<exe> write(3</a>, "fake-a")']
    assert len(list(leaks(planted, Counter()))) == len(planted)
    seen: Counter[str] = Counter()
    with tempfile.NamedTemporaryFile("r", errors="replace") as trace:
        calls = "execve,write,writev,pwrite64"
        options = ["-f", "--seccomp-bpf", "-qq", "-yY", "-s4096", "-e", calls, "-e", "signal=none"]
        status = subprocess.call(["strace", *options, "-o", trace.name, *sys.argv[1:]])
        found = list(leaks(trace, seen))
    print(*(line[:400] for line in found), f"{len(found)} leaks in {dict(seen)}", sep="\n")
    sys.exit(status or bool(found) or not seen["execve"])


if __name__ == "__main__":
    main()
