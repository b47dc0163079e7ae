"""Times the gateway beside Vault and bubblewrap. `benches/run` starts it."""

import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

import corpus
from timing import Command, seconds, table

WORK = corpus.WORK / "gateway"
KEYFOLD = corpus.ROOT / "target" / "release" / "keyfold"
SECRETS, MANY, ROUNDS, LOAD_SECONDS = 20, 10_000, 5, 3
VAULT = "127.0.0.1:8200"
BUBBLEWRAP: Command = [
    *("bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--ro-bind", "/usr", "/usr"),
    *("--ro-bind", "/lib", "/lib", "--ro-bind-try", "/lib64", "/lib64", "--proc", "/proc"),
    *("--dev", "/dev", "--tmpfs", "/tmp", "--bind", WORK, "/workspace", "/usr/bin/true"),
]


class Load(NamedTuple):
    rate: float
    p99_ms: float


class Gateway(NamedTuple):
    address: str
    pid: int
    ready_s: float


def call(address: str, token: str, method: str, path: str, body: object) -> Any:  # noqa: ANN401
    with closing(HTTPConnection(address)) as connection:
        connection.request(method, path, json.dumps(body), {"Authorization": f"Bearer {token}"})
        answer = connection.getresponse()
        if answer.status >= 300:
            sys.exit(f"{path}: {answer.read()!r}")
        return json.loads(answer.read() or "null")


def request(token: str, line: str, body: str = "") -> str:
    head = f"{line} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n{body}"


@contextmanager
def gateway(home: Path) -> Iterator[Gateway]:
    start = time.perf_counter()
    serve: Command = [KEYFOLD, "--home", home, "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdout
        address = child.stdout.readline().decode().strip().rpartition("/")[2]
        call(address, "", "GET", "/healthz", None)
        try:
            yield Gateway(address, child.pid, time.perf_counter() - start)
        finally:
            child.terminate()


def make_home(profiles: int, secrets: int) -> tuple[Path, list[str]]:
    """A home with the default settings, and a service's token for each profile."""
    home, values = WORK / f"home{profiles}", corpus.values(profiles * secrets)
    for n in range(profiles):
        (home / f"profiles/p{n}").mkdir(parents=True)
        own = enumerate(values[n * secrets : (n + 1) * secrets])
        (home / f"profiles/p{n}/.env").write_text("".join(f"S{i}_TOKEN={v}\n" for i, v in own))
    (home / "keyfold.toml").write_text('workspaces = "../work"\n')
    create: Command = [KEYFOLD, "--home", home, "token", "create", "--role", "admin"]
    admin = subprocess.check_output(create, text=True).strip()
    with gateway(home) as running, ThreadPoolExecutor(8) as threads:

        def token(n: int) -> str:
            path = f"/v1/admin/profiles/p{n}/tokens"
            return str(call(running.address, admin, "POST", path, {"role": "service"})["token"])

        return home, list(threads.map(token, range(profiles)))


@contextmanager
def vault() -> Iterator[list[str]]:
    """Ten tenants, each with a policy and a token of its own, and a read of each secret."""
    dev = ["vault", "server", "-dev", "-dev-root-token-id=fake", "-dev-no-store-token"]
    with subprocess.Popen(dev, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        try:
            assert child.stdout
            next(line for line in child.stdout if b"Root Token" in line)

            def put(path: str, body: object) -> Any:  # noqa: ANN401
                return call(VAULT, "fake", "POST", f"/v1/{path}", body)

            # Version 1 of the KV engine is the faster.
            put("sys/mounts/kv", {"type": "kv"})
            reads, values = [], iter(corpus.values(10 * SECRETS))
            for n in range(10):
                rule = f'path "kv/p{n}/*" {{ capabilities = ["read"] }}'
                put(f"sys/policies/acl/p{n}", {"policy": rule})
                token = put("auth/token/create", {"policies": [f"p{n}"]})["auth"]["client_token"]
                for i in range(SECRETS):
                    put(f"kv/p{n}/S{i}", {"value": next(values)})
                    reads.append(request(token, f"GET /v1/kv/p{n}/S{i}"))
            log = {"file_path": str(WORK / "vault.log")}
            put("sys/audit/file", {"type": "file", "options": log})
            yield reads
        finally:
            child.terminate()


def load(address: str, requests: Sequence[str]) -> Load:
    """wrk sends the requests in turn. Any answer but a success fails the run."""
    (WORK / "requests").write_text("\0".join(requests) + "\0")
    wrk: Command = [
        "wrk",
        "-t1",
        "-c32",
        f"-d{LOAD_SECONDS}s",
        "-s",
        corpus.ROOT / "benches/wrk.lua",
    ]
    output = subprocess.check_output([*wrk, f"http://{address}", "--", WORK / "requests"])
    rate, p99, errors = map(float, output.splitlines()[-1].split())
    if errors:
        sys.exit(f"{errors} requests failed, such as {requests[0].partition(' HTTP')[0]}")
    return Load(rate, p99 / 1000)


def in_turn(*targets: tuple[str, Sequence[str]]) -> list[Load]:
    """The median of each, after a round that does not count."""
    rounds = [[load(*target) for target in targets] for _ in range(ROUNDS + 1)][1:]
    medians = (map(statistics.median, zip(*one, strict=True)) for one in zip(*rounds, strict=True))
    return [Load(*median) for median in medians]


def reads(tokens: Sequence[str]) -> list[str]:
    return [request(one, f"GET /v1/secrets/S{i}_TOKEN") for i in range(SECRETS) for one in tokens]


def peak_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def tenants(few: Gateway, few_tokens: list[str], many: Gateway, many_tokens: list[str]) -> None:
    with vault() as theirs:
        ours, crowd, peer = in_turn(
            (few.address, reads(few_tokens)), (many.address, reads(many_tokens)), (VAULT, theirs)
        )
    named = {"keyfold, 10 profiles": ours, "keyfold, 10,000": crowd, "Vault, 10 tenants": peer}
    table(
        ["secret reads", "a second", "x Vault", "p99 ms"],
        [
            [name, f"{one.rate:,.0f}", f"{one.rate / peer.rate:.1f}", f"{one.p99_ms:.2f}"]
            for name, one in named.items()
        ],
    )
    line = "Compiling keyfold v0.1.0, with a log line of about two hundred bytes. " * 3
    others = {"/v1/redact": line, "/v1/check": json.dumps({"command": "git status | head -n 20"})}
    pairs = {"/v1/secrets": [ours, crowd]}
    for path, body in others.items():
        sides = ((few, few_tokens), (many, many_tokens))
        pairs[path] = in_turn(
            *((one.address, [request(t, f"POST {path}", body) for t in all]) for one, all in sides)
        )
    table(
        ["a second", "10 profiles", "10,000", "share"],
        [
            [f"`{path}`", f"{a.rate:,.0f}", f"{b.rate:,.0f}", f"{b.rate / a.rate:.0%}"]
            for path, (a, b) in pairs.items()
        ],
    )
    print(f"With 10,000 profiles it answers after {many.ready_s * 1000:.0f} ms,", end=" ")
    print(f"and peaks at {peak_megabytes(many.pid):.0f} MB.\n")


def connect(address: str) -> socket.socket:
    host, port = address.split(":")
    return socket.create_connection((host, int(port)))


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def commands(running: Gateway, tokens: Sequence[str]) -> None:
    with connect(running.address) as connection:

        def run(token: str) -> None:
            connection.sendall(request(token, "POST /v1/exec", '{"command":"true"}').encode())
            answer = b""
            while not answer.endswith(b"\r\n0\r\n\r\n"):
                answer += connection.recv(4096) or sys.exit(f"exec failed: {answer!r}")
            if b'{"event":"exit","code":0}' not in answer:
                sys.exit(f"exec failed: {answer!r}")

        cold = [timed(lambda: run(token)) for token in tokens[:100]]  # noqa: B023
        warm, peer, bare = [], [], []
        for _ in range(10):
            time.sleep(0.3)
            warm += [timed(lambda: run(tokens[0])) for _ in range(200)]
            time.sleep(0.3)
            peer += seconds([BUBBLEWRAP], 100)
            bare += seconds([["bash", "-c", "true"]], 100)
    named = {"`exec`": warm, "a profile's first `exec`": cold, "bubblewrap": peer}
    times = {name: statistics.median(all) for name, all in {**named, "bash alone": bare}.items()}
    table(
        ["`true`", "ms", "x as fast as bubblewrap"],
        [[name, f"{t * 1000:.2f}", f"{times['bubblewrap'] / t:.2f}"] for name, t in times.items()],
    )


def streams() -> None:
    home, (token,) = make_home(1, 1000)
    rows = []
    with gateway(home) as running:

        def send(path: Path) -> None:
            with connect(running.address) as connection, path.open("rb") as file:
                head = request(token, "POST /v1/redact").replace(
                    "Length: 0", f"Length: {path.stat().st_size}\r\nConnection: close"
                )
                connection.sendall(head.encode())
                threading.Thread(target=connection.sendfile, args=(file,)).start()
                scrap, total = bytearray(1 << 20), 0
                while got := connection.recv_into(scrap):
                    total += got
                if total < 0.9 * path.stat().st_size:
                    sys.exit(f"the answer for {path} was cut short")

        for kind in corpus.REAL:
            path = corpus.real(kind)
            cli: Command = [KEYFOLD, "--home", home, "redact", "-p", "p0", path]
            rounds = [(timed(lambda: send(path)), seconds([cli], 1)[0]) for _ in range(9)]  # noqa: B023
            size = path.stat().st_size / 1e6
            ours, theirs = (size / statistics.median(one) for one in zip(*rounds, strict=True))
            rows.append([kind, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.0%}"])
    table(["MB/s", "`/v1/redact`", "`keyfold redact`", "share"], rows)


def main() -> None:
    shutil.rmtree(WORK, ignore_errors=True)
    (small, few_tokens), (large, many_tokens) = make_home(10, SECRETS), make_home(MANY, SECRETS)
    os.sync()
    with gateway(small) as few, gateway(large) as many:
        tenants(few, few_tokens, many, many_tokens)
        commands(many, many_tokens)
    streams()
    shutil.rmtree(WORK)


if __name__ == "__main__":
    main()
