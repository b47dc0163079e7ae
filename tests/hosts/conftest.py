"""Tests of the installed wheel, and of real agent hosts. `.ci/run` gives them only loopback."""

import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest
from model import Model

BIN = Path(sys.executable).parent


class Scratch:
    """A user's home with the profile `acme`, which is linked to the folder `project`."""

    def __init__(self, root):
        self.root, self.project, self.home = root, root / "project", root / ".keyfold"
        self.key, self.other = (f"fake{secrets.token_hex(12)}" for _ in range(2))
        self.env = {"HOME": str(root), "PATH": f"{BIN}:/usr/bin:/bin", "SHELL": "/bin/bash"}
        self.write(".keyfold/profiles/acme/.env", f"API_KEY={self.key}\nDB_HOST=localhost\n")
        self.write(".keyfold/profiles/globex/.env", f"OTHER_KEY={self.other}\n")
        self.write("project/app.conf", f"name one\nwith {self.key}\n")
        self.write("project/sub/keep", "")
        self.keyfold("profile", "link", ".", "-p", "acme")

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def run(self, *argv, stdin="", **env):
        done = subprocess.run(
            argv,
            cwd=self.project,
            env=self.env | env,
            input=stdin,
            text=True,
            capture_output=True,
            timeout=180,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def keyfold(self, *args, **more):
        return self.run(BIN / "keyfold", *args, **more)


@pytest.fixture
def scratch(tmp_path):
    return Scratch(tmp_path)


@pytest.fixture
def model(scratch):
    """Whatever else a test asserts, no key may have reached the model."""
    server = Model()
    yield server
    server.shutdown()
    assert server.requests
    assert scratch.key not in str(server.requests) and scratch.other not in str(server.requests)


@pytest.fixture(autouse=True)
def no_network():
    devices = [
        line.split(":")[0].strip() for line in Path("/proc/net/dev").read_text().splitlines()[2:]
    ]
    assert devices == ["lo"] and "KEYFOLD_HOME" not in os.environ, "run these through .ci/offline"
