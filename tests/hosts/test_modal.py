"""Against a fake, which runs commands here and takes only the arguments that the real SDK does."""

import inspect
import subprocess
from pathlib import Path

import keyfold
import modal
import pytest
from keyfold.modal import ModalSandbox
from modal.container_process import ContainerProcess
from modal.io_streams import StreamReader, StreamWriter


def like(real):
    def hold(fake):
        def checked(*args, **kwargs):
            inspect.signature(real).bind(*args, **kwargs)
            return fake(*args, **kwargs)

        return checked

    return hold


class Writer:
    def __init__(self, pipe):
        self.pipe, self.buffer, self.is_closed = pipe, b"", False

    @like(StreamWriter.write)
    def write(self, data):
        self.buffer += data
        if len(self.buffer) > 2 << 20:
            raise BufferError

    @like(StreamWriter.write_eof)
    def write_eof(self):
        self.is_closed = True

    @like(StreamWriter.drain)
    def drain(self):
        self.pipe.write(self.buffer)
        self.buffer = b""
        (self.pipe.close if self.is_closed else self.pipe.flush)()


class Reader:
    def __init__(self, pipe):
        self.pipe = pipe

    @like(StreamReader.read)
    def read(self):
        return self.pipe.read()

    @like(StreamReader.__iter__)
    def __iter__(self):
        return iter(lambda: self.pipe.read1(5), b"")


class Process:
    def __init__(self, child):
        self.child, self.stdin = child, Writer(child.stdin)
        self.stdout, self.stderr = Reader(child.stdout), Reader(child.stderr)

    @like(ContainerProcess.wait)
    def wait(self):
        return self.child.wait()


class Sandbox:
    def __init__(self):
        self.calls = []

    @like(modal.Sandbox.exec)
    def exec(self, *argv, text, secrets=(), timeout=None, workdir=None):
        assert text is False
        self.calls.append(argv)
        env = {"PATH": "/usr/bin:/bin"} | {k: v for one in secrets for k, v in one.items()}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return Process(subprocess.Popen(argv, env=env, cwd=workdir, **pipes))


@pytest.fixture
def box(scratch, monkeypatch):
    real = modal.Secret.from_dict
    monkeypatch.setattr(modal.Secret, "from_dict", lambda values: real(values) and values)
    return ModalSandbox(keyfold.Broker(scratch.home), "acme", Sandbox())


def test_values_and_files_arrive_and_come_back_masked(scratch, box):
    scratch.keyfold(
        "files",
        "add",
        "cloud.json",
        "--env",
        "CLOUD",
        stdin='{"client_secret": "fake-file-secret"}',
    )
    chunks = []
    done = box.run(
        'echo $API_KEY $DB_HOST "[$OTHER_KEY]"; stat -c %a "${CLOUD%/*}"; echo $CLOUD; cat $CLOUD >&2; exit 3',
        on_output=lambda stream, chunk: chunks.append(chunk),
    )
    values, mode, path = done.stdout.splitlines()
    assert (done.returncode, values, mode) == (3, "[REDACTED:API_KEY] localhost []", "700")
    assert done.stderr == '{"client_secret": "[REDACTED:cloud.json]"}'
    assert len(b"".join(chunks)) == len(done.stdout + done.stderr)
    assert not Path(path).parent.exists() and scratch.key not in str(box.sandbox.calls)
    assert '"exit":3' in scratch.keyfold("audit", "--json")


def test_a_refused_command_never_reaches_the_sandbox(scratch, box):
    scratch.write(".keyfold/profiles/acme/profile.toml", '[approvals]\nask = ["echo *"]\n')
    with pytest.raises(keyfold.RefusedError):
        box.run("echo one")
    assert box.sandbox.calls == []
    assert box.run(["echo", "$two"], approve=lambda alert: "once").stdout == "$two\n"
