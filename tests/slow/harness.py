"""What the slow suites share: a gateway on a scratch home, its tokens, and calls to it."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

OUTPUT = Path(__file__).resolve().parents[2] / "target" / "slow"
# Harmless in an empty workspace, and it needs an approval.
ASKS = "git reset --hard"


def expect(holds: object, what: object) -> None:
    if not holds:
        raise AssertionError(what)


def environment(home: Path) -> dict[str, str]:
    return {"PATH": "/usr/bin:/bin", "HOME": str(home), "LANG": "C.UTF-8"}


def fake(label: str) -> str:
    return f"fake-{label}-0123456789-not-a-secret"


def events(response: HTTPResponse) -> Iterator[dict[str, Any]]:
    return (event for event in map(json.loads, response) if event["event"] != "heartbeat")


def ending(stream: Iterator[dict[str, Any]]) -> tuple[str, dict[str, Any]]:
    """A command's standard output, and its last event."""
    seen = list(stream)
    return "".join(one["text"] for one in seen if one["event"] == "stdout"), seen[-1]


@dataclass
class Gateway:
    scratch: Path
    process: subprocess.Popen[str]
    address: str
    admin: str

    @contextmanager
    def send(
        self, token: str, method: str, path: str, body: object = None, status: int = 200
    ) -> Iterator[HTTPResponse]:
        """A dictionary goes as JSON, bytes as they are, and an iterator in chunks."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        data: Any = body
        if isinstance(body, dict):
            data, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
        with closing(HTTPConnection(self.address, timeout=60)) as connection:
            connection.request(method, path, data, headers)
            with connection.getresponse() as response:
                if response.status != status:
                    raise AssertionError(f"{method} {path}: {response.status} {response.read()!r}")
                yield response

    def call(
        self, token: str, method: str, path: str, body: object = None, status: int = 200
    ) -> dict[str, Any]:
        with self.send(token, method, path, body, status) as response:
            answer: dict[str, Any] = json.loads(response.read() or "{}")
            return answer

    def manage(
        self, method: str, path: str, body: object = None, status: int = 200
    ) -> dict[str, Any]:
        return self.call(self.admin, method, f"/v1/admin/{path}", body, status)

    def token(self, role: str, profile: str | None = None) -> str:
        path = f"profiles/{profile}/tokens" if profile else "tokens"
        return str(self.manage("POST", path, {"role": role}, 201)["token"])

    def add_profile(self, name: str) -> str:
        """Makes one with a secret and a pool, and returns a service token for it."""
        self.manage("PUT", f"profiles/{name}", status=201)
        self.manage("PUT", f"profiles/{name}/secrets/API_TOKEN", {"value": fake(name)})
        for key in ("first", "second"):
            self.manage("POST", f"profiles/{name}/pools/openai", {"value": fake(key + name)}, 201)
        return self.token("service", name)

    @contextmanager
    def run(self, token: str, command: str, **more: object) -> Iterator[Iterator[dict[str, Any]]]:
        with self.send(token, "POST", "/v1/exec", {"command": command, **more}) as response:
            yield events(response)


@contextmanager
def serve(binary: Path, settings: str) -> Iterator[Gateway]:
    """Afterwards SIGTERM must end it with status 0, and it must have logged no error."""
    with tempfile.TemporaryDirectory(prefix="keyfold-slow-") as folder:
        scratch = Path(folder)
        home, log = scratch / "home", scratch / "log"
        home.mkdir(mode=0o700)
        (home / "keyfold.toml").write_text(f'workspaces = "{scratch}/work"\n{settings}')
        keyfold, env = [str(binary.resolve()), "--home", str(home)], environment(scratch)
        create = [*keyfold, "token", "create", "--role", "admin"]
        admin = subprocess.check_output(create, env=env, text=True).strip()
        start = [*keyfold, "serve", "--listen", "127.0.0.1:0"]
        with log.open("w") as errors:
            process = subprocess.Popen(
                start, env=env, stdout=subprocess.PIPE, stderr=errors, text=True
            )
        try:
            assert process.stdout
            address = process.stdout.readline().partition("http://")[2].strip()
            expect(address, f"the gateway did not start: {log.read_text()}")
            yield Gateway(scratch, process, address, admin)
            process.terminate()
            expect(process.wait(20) == 0, f"SIGTERM gave status {process.returncode}")
        finally:
            process.kill()
            process.wait()
            lines = log.read_text().splitlines()
            faults = [line for line in lines if '"level":"ERROR"' in line or "panicked" in line]
            for line in faults[:20]:
                print(line)
        expect(not faults, "the gateway logged errors")
