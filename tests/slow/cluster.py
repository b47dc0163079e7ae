"""Three gateways on one PostgreSQL, under load, while one is killed, the database crashes and one
is cut off. Start it under `pg_virtualenv`, which makes the database."""

import itertools
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from harness import environment, expect, fake

TENANTS = [f"p{n}" for n in range(6)]
GRACE = 3


def aside(work: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=args, daemon=True)
    thread.start()
    return thread


class Cable:
    """Carries connections to the database. While it is cut they stay open, and nothing passes."""

    def __init__(self) -> None:
        self.server, self.whole = socket.create_server(("127.0.0.1", 0)), threading.Event()
        self.port = self.server.getsockname()[1]
        self.whole.set()
        aside(self.accept)

    def accept(self) -> None:
        while near := self.server.accept()[0]:
            try:
                far = socket.create_connection(("127.0.0.1", int(os.environ["PGPORT"])))
            except OSError:
                near.close()
            else:
                aside(self.carry, near, far)
                aside(self.carry, far, near)

    def carry(self, source: socket.socket, sink: socket.socket) -> None:
        source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while (data := source.recv(65536), self.whole.wait())[0]:
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Provider(BaseHTTPRequestHandler):
    """A token endpoint whose tokens are due again at once."""

    spent: Counter[str] = Counter()

    def do_POST(self) -> None:
        form = parse_qs(self.rfile.read(int(self.headers["content-length"])).decode())
        token = form["refresh_token"][0]
        self.spent[token] += 1
        time.sleep(0.2)
        fresh = {"access_token": f"{token}-access", "refresh_token": f"{token}x", "expires_in": 2}
        with suppress(OSError):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(fresh).encode())

    def log_message(self, *_: object) -> None:
        pass


class Node:
    def __init__(self, binary: Path, folder: Path, port: object) -> None:
        folder.mkdir()
        (folder / "keyfold.toml").write_text(f"[database]\ngrace_s = {GRACE}\n")
        login = "{PGUSER}:{PGPASSWORD}".format_map(os.environ)
        self.env = environment(folder) | {
            "KEYFOLD_HOME": str(folder),
            "KEYFOLD_DATABASE_URL": f"postgres://{login}@127.0.0.1:{port}/postgres",
            "KEYFOLD_MASTER_KEY_FILE": str(folder.parent / "key"),
        }
        self.binary, self.log, self.address = binary.resolve(), folder / "log", ""

    def start(self) -> None:
        serve = [str(self.binary), "serve", "--listen", "127.0.0.1:0"]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                serve, env=self.env, stdout=subprocess.PIPE, stderr=log, text=True
            )
        assert self.process.stdout
        self.address = self.process.stdout.readline().partition("http://")[2].strip()
        expect(self.address, self.log.read_text())

    def keyfold(self, *args: str, stdin: str = "") -> str:
        return subprocess.check_output(
            [self.binary, *args], env=self.env, input=stdin, text=True
        ).strip()

    def call(self, token: str, method: str, path: str, body: object = None) -> tuple[int, Any]:
        """Status 0 is no answer. A call that must be confirmed is."""
        try:
            with closing(HTTPConnection(self.address, timeout=5)) as connection:
                data = None if body is None else json.dumps(body)
                connection.request(method, path, data, {"Authorization": f"Bearer {token}"})
                answer = connection.getresponse()
                status, said = answer.status, json.loads(answer.read() or "{}")
        except (OSError, HTTPException):
            return 0, {}
        return (
            self.call(token, method, f"{path}?confirm={said['confirm']}")
            if status == 428
            else (status, said)
        )


class Trial:
    def __init__(self, nodes: list[Node], token_url: str) -> None:
        self.nodes, self.done, self.numbers = nodes, threading.Event(), itertools.count()
        self.admin, self.tokens = nodes[0].keyfold("token", "create", "--role", "admin"), {}
        for name in TENANTS:
            policy = nodes[0].log.with_name("policy")
            policy.write_text(f'[pools.anthropic]\ntoken_url = "{token_url}"\n')
            login = {
                "access_token": fake(name),
                "refresh_token": fake(f"{name}-login"),
                "expires_in": 0,
            }
            for args, stdin in [
                (["profile", "create"], ""),
                (["profile", "apply", str(policy)], ""),
                (["secret", "set", "OWN_KEY"], fake(name)),
                (["auth", "add", "anthropic", "--oauth"], json.dumps(login)),
                (["token", "create", "--role", "service"], ""),
            ]:
                self.tokens[name] = nodes[0].keyfold(*args, "-p", name, stdin=stdin)
        self.written: list[tuple[str, str]] = []
        self.removed: dict[str, float] = {}
        self.revoked: dict[str, float] = {}
        self.reads: list[Node] = []
        self.faults: list[str] = []
        self.is_calm = True

    def manage(self, method: str, path: str, body: object = None) -> Any:  # noqa: ANN401
        """What was answered, if it was acknowledged."""
        status, said = random.choice(self.nodes).call(
            self.admin, method, f"/v1/admin/profiles/{path}", body
        )
        return said if 200 <= status < 300 else None

    def write(self, name: str) -> None:
        variable = f"S{next(self.numbers)}_KEY"
        if (
            self.manage("PUT", f"{name}/secrets/{variable}", {"value": fake(name + variable)})
            is not None
        ):
            self.written.append((name, variable))

    def remove(self, name: str) -> None:
        value = fake(f"{name}-{next(self.numbers)}")
        if added := self.manage("POST", f"{name}/pools/openai", {"value": value}):
            random.choice(self.nodes).call(self.tokens[name], "POST", "/v1/pools/openai/lease")
            if self.manage("DELETE", f"{name}/pools/openai/{added['id']}") is not None:
                self.removed[value] = self.dead_by()

    def revoke(self, name: str) -> None:
        if made := self.manage("POST", f"{name}/tokens", {"role": "service"}):
            for node in self.nodes:
                node.call(made["token"], "GET", "/v1/secrets/OWN_KEY")
            if self.manage("DELETE", f"{name}/tokens/{made['id']}") is not None:
                self.revoked[made["token"]] = self.dead_by()

    def dead_by(self) -> float:
        return time.monotonic() + (1 if self.is_calm else GRACE)

    def read(self, name: str) -> None:
        node, asked = random.choice(self.nodes), time.monotonic()
        for method, path in [
            ("GET", "secrets/OWN_KEY"),
            ("POST", "pools/anthropic/lease"),
            ("POST", "pools/openai/lease"),
        ]:
            status, said = node.call(self.tokens[name], method, f"/v1/{path}")
            if status == 200:
                self.reads += [node] if method == "GET" else []
                self.hold(said["value"].startswith(f"fake-{name}-"), f"{name} got another's value")
                self.hold(
                    asked < self.removed.get(said["value"], asked + 1), "a removed key came back"
                )
            self.hold(status not in (401, 403), f"a good token got {status}: {said}")
        for token in [one for one, dead in list(self.revoked.items()) if dead < asked][-2:]:
            self.hold(
                node.call(token, "GET", "/v1/secrets/OWN_KEY")[0] != 200, "a revoked token worked"
            )

    def hold(self, holds: bool, fault: str) -> None:
        self.faults += [] if holds else [fault]

    def repeat(self, work: Callable[[str], None]) -> None:
        try:
            while not self.done.wait(0.005):
                work(random.choice(TENANTS))
        except Exception as error:
            self.faults.append(repr(error))

    def all_become(self, statuses: list[int]) -> None:
        end = time.monotonic() + 3 * GRACE
        while (now := [node.call("", "GET", "/healthz")[0] for node in self.nodes]) != statuses:
            expect(time.monotonic() < end, f"/healthz gives {now}")
            time.sleep(0.1)
        time.sleep(4)

    def verify(self) -> None:
        expect(not self.faults, Counter(self.faults))
        expect(
            min(len(self.written), len(self.removed), len(self.revoked), len(Provider.spent)) > 20,
            "too little was done",
        )
        expect(max(Provider.spent.values()) == 1, "a refresh token was spent twice")
        records = json.loads(self.nodes[0].keyfold("audit", "--json"))
        expect(
            sum(one["action"] == "secret.get" for one in records) >= len(self.reads),
            "a record was lost",
        )
        for node in self.nodes:
            for name, variable in self.written:
                _, said = node.call(self.tokens[name], "GET", f"/v1/secrets/{variable}")
                expect(said.get("value") == fake(name + variable), f"a write was lost: {said}")
            for token in self.revoked:
                expect(
                    node.call(token, "GET", "/v1/secrets/OWN_KEY")[0] == 401, "a token came back"
                )
            expect("panicked" not in node.log.read_text(), node.log.read_text())
        for name in TENANTS:
            pool = json.loads(self.nodes[0].keyfold("auth", "list", "openai", "-p", name, "--json"))
            leased = {
                self.nodes[1]
                .call(self.tokens[name], "POST", "/v1/pools/openai/lease")[1]
                .get("value")
                for _ in pool
            }
            expect(leased.isdisjoint(self.removed), "a removed key came back")


def main() -> None:
    provider, cable = ThreadingHTTPServer(("127.0.0.1", 0), Provider), Cable()
    aside(provider.serve_forever)
    with tempfile.TemporaryDirectory(prefix="keyfold-slow-") as folder:
        ports = [os.environ["PGPORT"], os.environ["PGPORT"], cable.port]
        nodes = [
            Node(Path(sys.argv[1]), Path(folder, str(n)), port) for n, port in enumerate(ports)
        ]
        try:
            for thread in [aside(node.start) for node in nodes]:
                thread.join()
            trial = Trial(nodes, f"http://127.0.0.1:{provider.server_port}/token")
            load = [
                aside(trial.repeat, work)
                for work in [trial.write, trial.remove, trial.revoke, trial.read] * 3
            ]
            trial.all_become([200, 200, 200])

            nodes[0].process.kill()
            trial.all_become([0, 200, 200])
            nodes[0].start()
            trial.all_become([200, 200, 200])

            trial.is_calm = False
            control = ["pg_ctlcluster", os.environ["PGVERSION"], "regress"]
            subprocess.run([*control, "stop", "-m", "immediate"], check=True)
            trial.all_become([503, 503, 503])
            subprocess.run([*control, "start"], check=True)
            trial.all_become([200, 200, 200])

            cable.whole.clear()
            trial.all_become([200, 200, 503])
            cable.whole.set()
            trial.all_become([200, 200, 200])

            trial.done.set()
            for thread in load:
                thread.join()
            time.sleep(3)
            trial.verify()
        finally:
            for node in nodes:
                node.process.kill()
    counts = (
        len(trial.written),
        len(trial.removed),
        len(trial.revoked),
        len(Provider.spent),
        len(trial.reads),
    )
    print("{} writes, {} removals, {} revocations, {} refreshes and {} reads held".format(*counts))


if __name__ == "__main__":
    main()
