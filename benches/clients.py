"""A client of each of keyfold's interfaces, for `interfaces.py`. Each gives cells to time."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import keyfold

import corpus
import gateway
from gateway import KEYFOLD
from timing import Command

T = TypeVar("T")
# Makes so many calls, and gives the seconds for all of them, and their answers.
Cell = Callable[[int], tuple[float, list[str]]]

WORK = corpus.WORK / "interfaces"
# Hermes sets variables in this process, which no command is to get.
ENVIRONMENT = dict(os.environ)
# `check` exits with 3 for ask and 4 for deny.
VERDICTS = (0, 3, 4)
SETTINGS = """workspaces = "../workspaces"
[limits]
body_kib = 65536
[profile_defaults.limits]
body_kib = 65536
"""
clock = time.perf_counter


class Expected(NamedTuple):
    """What each answer must hold, and must not."""

    present: str
    absent: str | None = None


class Row(NamedTuple):
    name: str
    size: str
    expected: Expected
    cells: Mapping[str, Cell]
    # Hermes or the floor: its name, its cell, and what it must answer if that differs.
    peer: tuple[str, Cell, Expected | None]
    # For calls that change something: undo the last, and tell what it left in place of its answer.
    undo: Callable[[], object] | None = None
    outcome: Callable[[], str] | None = None


def cell(work: Callable[[], T], show: Callable[[T], str] = str) -> Cell:
    def batch(calls: int) -> tuple[float, list[str]]:
        start = clock()
        answers = [work() for _ in range(calls)]
        return clock() - start, [show(answer) for answer in answers]

    return batch


def joined(chunks: list[bytes]) -> str:
    return b"".join(chunks).decode(errors="replace")


def saved(name: str, text: str) -> Path:
    path = WORK / "project" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def process(command: Command, stdin: Path = Path(os.devnull)) -> Cell:
    """A whole process, whose output is read from a pipe."""

    def work() -> list[bytes]:
        ours, theirs = os.pipe()
        files = [
            (os.POSIX_SPAWN_OPEN, 0, stdin, os.O_RDONLY, 0),
            *((os.POSIX_SPAWN_DUP2, theirs, fd) for fd in (1, 2)),
        ]
        child = os.posix_spawnp(command[0], tuple(command), ENVIRONMENT, file_actions=files)
        os.close(theirs)
        chunks = list(iter(lambda: os.read(ours, 1 << 16), b""))
        os.close(ours)
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) not in VERDICTS:
            sys.exit(f"failed: {str(command)[:300]}: {joined(chunks)[-500:]}")
        return chunks

    return cell(work, joined)


def exchange(connection: socket.socket, request: bytes) -> tuple[bytes, list[bytes]]:
    """The head and the body's chunks. `http.client` would take longer than the gateway does."""
    connection.sendall(request)
    with connection.makefile("rb", 1 << 16) as answer:
        head = b"".join(iter(lambda: answer.readline() or sys.exit("no answer"), b"\r\n"))
        if b"transfer-encoding: chunked" not in head:
            length = head.partition(b"content-length: ")[2].partition(b"\r")[0]
            return head, [answer.read(int(length or 0))]
        chunks = []
        while size := int(answer.readline(), 16):
            chunks.append(answer.read(size))
            answer.readline()
        answer.readline()
        return head, chunks


def body(answer: tuple[bytes, list[bytes]]) -> str:
    head, chunks = answer
    if not head.startswith(b"HTTP/1.1 2"):
        sys.exit(f"the gateway answered: {joined(chunks)}")
    return joined(chunks)


def output(events: str) -> str:
    """What a command wrote, which may be cut anywhere between events."""
    *before, last = (json.loads(line) for line in events.split("\n") if line)
    if last.get("code") != 0:
        sys.exit(f"exec failed: {last}")
    return "".join(event.get("text", "") for event in before)


def encoded(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()


class Lines:
    """A child that answers each line with a line."""

    def __init__(self, command: Command, stack: ExitStack) -> None:
        pipe = subprocess.PIPE
        self.child = stack.enter_context(
            subprocess.Popen(command, 1 << 16, stdin=pipe, stdout=pipe, env=ENVIRONMENT)
        )

    def ask(self, line: bytes) -> bytes:
        assert self.child.stdin and self.child.stdout
        self.child.stdin.writelines([line, b"\n"])
        self.child.stdin.flush()
        return self.child.stdout.readline() or sys.exit(f"ended: {self.child.args!r}")


class Home(ExitStack):
    """A home, and its servers, which start when they are first needed and end with it."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.path = WORK / name
        self.path.mkdir(parents=True)
        (self.path / "keyfold.toml").write_text(SETTINGS)

    def run(self, *words: str | Path) -> str:
        command: Command = [KEYFOLD, "--home", self.path, *words]
        return subprocess.check_output(command, text=True, env=ENVIRONMENT).strip()

    @cached_property
    def address(self) -> str:
        return self.enter_context(gateway.gateway(self.path)).address

    @cached_property
    def admin(self) -> str:
        return self.run("token", "create", "--role", "admin")

    @cached_property
    def library(self) -> Lines:
        return Lines([sys.argv[1], "--interfaces", self.path, KEYFOLD], self)

    @cached_property
    def broker(self) -> keyfold.Broker:
        return keyfold.Broker(self.path, multiplex=True)

    def connected(self, work: Callable[[socket.socket], tuple[bytes, list[bytes]]]) -> Cell:
        """Calls on a connection that is open already."""

        def batch(calls: int) -> tuple[float, list[str]]:
            with gateway.connect(self.address) as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                exchange(connection, gateway.request("", "GET /healthz").encode())
                return cell(lambda: work(connection), body)(calls)

        return batch

    def http(self, token: str, line: str, data: bytes = b"", kind: str = "json") -> Cell:
        fields = f"Content-Type: application/{kind}\r\nContent-Length: {len(data)}"
        request = gateway.request(token, line).replace("Content-Length: 0", fields).encode() + data
        return self.connected(lambda connection: exchange(connection, request))


class Profile:
    """One profile, by each interface."""

    def __init__(self, home: Home, name: str) -> None:
        self.home, self.name, self.path = home, name, home.path / "profiles" / name

    @cached_property
    def token(self) -> str:
        return self.home.run("token", "create", "-p", self.name, "--role", "service")

    @cached_property
    def server(self) -> Lines:
        server = Lines([KEYFOLD, "--home", self.home.path, "mcp", "-p", self.name], self.home)
        client = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        server.ask(encoded({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}))
        return server

    def rust(self, feature: str, given: str | Path = "") -> Cell:
        """`given` is the input, or the path of a file or folder that has it."""

        def batch(calls: int) -> tuple[float, list[str]]:
            job = encoded([feature, self.name, str(given), calls])
            seconds, answers = json.loads(self.home.library.ask(job))
            return seconds, answers

        return batch

    def cli(self, *words: str | Path, stdin: Path = Path(os.devnull)) -> Cell:
        return process([KEYFOLD, "--home", self.home.path, "-p", self.name, *words], stdin)

    def post(self, path: str, **fields: object) -> Cell:
        return self.home.http(self.token, f"POST /v1/{path}", encoded(fields))

    def manage(self, method: str, path: str, data: bytes = b"") -> Cell:
        line = f"{method} /v1/admin/profiles/{self.name}/{path}"
        return self.home.http(self.home.admin, line, data)

    def exec(self, command: str) -> Cell:
        post = self.post("exec", command=command)

        def batch(calls: int) -> tuple[float, list[str]]:
            seconds, answers = post(calls)
            return seconds, [output(events) for events in answers]

        return batch

    def hook(self, tool: str, result: str | None = None, **arguments: str) -> Cell:
        """Before a call or, with a result, after it. Only Hermes has a tool that runs code."""
        host, before = ("hermes", "pre_tool_call") if "code" in arguments else ("claude-code", None)
        event = {
            "hook_event_name": before or ("PostToolUse" if result else "PreToolUse"),
            "session_id": "one",
            "cwd": os.getcwd(),
            "tool_name": tool,
            "tool_input": arguments,
            **({"tool_response": result} if result else {}),
        }
        return self.cli("hook", host, stdin=saved("event.json", encoded(event).decode()))

    def mcp(self, tool: str, **arguments: str) -> Cell:
        call = {"name": tool, "arguments": arguments}
        line = encoded({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})

        def result(answer: bytes) -> str:
            if b'"isError":true' in answer or b'"result"' not in answer[:40]:
                sys.exit(f"{tool} failed: {answer[:500]!r}")
            return answer.decode()

        server = self.server
        return cell(lambda: server.ask(line), result)
