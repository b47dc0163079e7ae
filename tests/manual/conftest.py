"""A reader's shell, in a scratch home. `.ci/run` gives these tests only loopback."""

import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from pages import ROOT


class Shell:
    """One bash for a whole block, so that its variables and background jobs last."""

    def __init__(self, home: Path) -> None:
        self.home = home
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "run through .ci/offline"
        path = f"{home}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}"
        assert shutil.which("keyfold", path=path), "keyfold is not on PATH or beside Python"
        env = {"HOME": str(home), "PATH": path, "REPO": str(ROOT), "LANG": "C.UTF-8"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.bash = subprocess.Popen(["bash"], cwd=home, env=env, start_new_session=True, **pipes)

    def run(self, text: str, stdin: str = "") -> tuple[int, str]:
        """The exit status and standard output. Both streams go to pytest's report."""
        (self.home / "typed").write_text(text)
        (self.home / "in").write_text(stdin)
        # New files each time, since a background job keeps writing to its own.
        self.bash.stdin.write(b"rm -f ~/out ~/err; . ~/typed <~/in >~/out 2>~/err; echo $?\n")
        status = select.select([self.bash.stdout], [], [], 60)[0] and self.bash.stdout.readline()
        output = (self.home / "out").read_text()
        print(f"$ {text}\n{output}{(self.home / 'err').read_text()}")
        assert status, "the last command failed or hangs"
        return int(status), output

    def must(self, text: str) -> str:
        """The output of commands that must all succeed."""
        return self.run(f"set -e\n{text}\nset +e")[1] if text else ""


@pytest.fixture
def shell() -> Iterator[Shell]:
    # pytest's own folders are too deep for a socket's path, and closed to PostgreSQL's user.
    with tempfile.TemporaryDirectory() as home:
        shell = Shell(Path(home))
        try:
            shell.must(". $REPO/tests/manual/setup.sh")
            yield shell
        finally:
            os.killpg(shell.bash.pid, signal.SIGTERM)
            shell.bash.communicate(timeout=30)
