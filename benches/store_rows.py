"""The rows of `interfaces.py` that run a command, or read or change what a home stores."""

import json
import shutil
import socket
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from pathlib import Path

import keyfold
from agent import secret_scope
from agent.credential_pool import load_pool
from hermes_cli.config import save_env_value
from hermes_cli.profiles import list_profiles

import gateway
import samples
from clients import (
    WORK,
    Cell,
    Expected,
    Home,
    Profile,
    Row,
    cell,
    encoded,
    exchange,
    process,
    saved,
)
from gateway import KEYFOLD
from guard_rows import LEAK, MASKED, SIZES
from homes import COUNTS, KEYS, NAME, SECRET, dotenv, hermes_home, profile, variables

PROVIDER = "openrouter"


def running(own: Profile, name: str, size: str, command: str, expected: Expected = MASKED) -> Row:
    cells = {
        "Rust": own.rust("run", command),
        "CLI": own.cli("run", "-c", command),
        "gateway": own.exec(command),
        "hook": own.cli("hook", "shell", "--", "bash", "-c", command),
        "MCP": own.mcp("run", command=command),
        "Python": cell(partial(own.home.broker.run, own.name, command), attrgetter("stdout")),
    }
    floor = process(["bash", "-c", command])
    return Row(name, size, expected, cells, ("`bash -c`", floor, Expected("using")))


def give(own: Profile, text: str) -> None:
    """Puts `output.txt` where each interface runs the profile's commands."""
    path = saved("output.txt", text)
    own.exec("touch output.txt")(1)
    for copy in (WORK / "workspaces").rglob(path.name):
        shutil.copyfile(path, copy)


def run(home: Home) -> Iterator[Row]:
    for size in SIZES:
        give(profile(home), samples.text(samples.mixed, size) + LEAK)
        yield running(profile(home), "run `cat`", samples.amount(size), "cat output.txt")
    for unit in ("secrets", "pool keys"):
        for count in COUNTS:
            own = profile(home, count) if unit == "secrets" else profile(home, keys=count)
            give(own, LEAK)
            yield running(own, f"run, by {unit}", f"{count:,} {unit}", "cat output.txt")


def files(home: Home) -> Iterator[Row]:
    # A profile has at most 4,096.
    for count in (10, 400, 4000):
        own, last = profile(home, files=count), f"account{count - 1}.json"
        command, masked = f'cat "$KEYFOLD_FILES/{last}"', Expected("[REDACTED:", KEYS[count - 1])
        row = running(own, "run, by credential files", f"{count:,} files", command, masked)
        copy = 'd=$(mktemp -d -p /dev/shm); cp "$0"/account* "$d"; cat "$d/$1"; rm -r "$d"'
        floor = process(["bash", "-c", copy, hermes_home(own.name), last])
        yield row._replace(peer=("`cp`, `cat`, `rm`", floor, Expected(KEYS[count - 1])))


def read(home: Home) -> Iterator[Row]:
    secret_scope.set_multiplex_active(True)
    for count in COUNTS:
        own = profile(home, count)
        cells = {
            "Rust": own.rust("read", NAME),
            "CLI": own.cli("secret", "get", NAME),
            "gateway": home.http(own.token, f"GET /v1/secrets/{NAME}"),
            "Python": cell(partial(keyfold.get_secret, NAME)),
        }
        peer = ("Hermes", cell(partial(secret_scope.get_secret, NAME)), None)
        secret_scope.set_secret_scope(variables(count))
        with home.broker.scope(own.name):
            yield Row("read a secret", f"{count:,} secrets", Expected(SECRET), cells, peer)
    secret_scope.set_secret_scope(None)
    secret_scope.set_multiplex_active(False)


def lease(home: Home) -> Iterator[Row]:
    for count in COUNTS:
        own = profile(home, keys=count)
        hermes_home(own.name)
        cells = {
            "Rust": own.rust("lease", PROVIDER),
            "gateway": home.http(own.token, f"POST /v1/pools/{PROVIDER}/lease"),
            "Python": cell(home.broker.pool(own.name, PROVIDER).lease, attrgetter("value")),
        }
        peer = ("Hermes", cell(load_pool(PROVIDER).select, attrgetter("access_token")), None)
        yield Row("lease a key", f"{count:,} pool keys", Expected(KEYS[0]), cells, peer)


def changing(own: Profile, name: str) -> tuple[Callable[[], None], Callable[[], str]]:
    """How to put back the profile's file of that name and Hermes', and to read what has changed."""
    before = {path: path.read_text() for path in (own.path / name, hermes_home(own.name) / name)}

    def undo() -> None:
        for path, text in before.items():
            path.write_text(text)

    def outcome() -> str:
        changed = "".join(now for path, text in before.items() if (now := path.read_text()) != text)
        # The note of a removal still has the key's label.
        return changed.partition('"suppressed"')[0]

    return undo, outcome


def set_secret(home: Home) -> Iterator[Row]:
    name, value = "NEW_TOKEN", KEYS[0]
    for count in COUNTS:
        own = profile(home, count)
        cells = {
            "Rust": own.rust("set", f"{name}={value}"),
            "CLI": own.cli("secret", "set", name, stdin=saved("input.txt", value)),
            "gateway": own.manage("PUT", f"secrets/{name}", encoded({"value": value})),
        }
        peer = ("Hermes", cell(partial(save_env_value, name, value)), Expected(value))
        sealed, size = Expected(f"{name}=sealed:", value), f"{count:,} secrets"
        yield Row("set a secret", size, sealed, cells, peer, *changing(own, ".env"))


def removal(own: Profile, label: str) -> Cell:
    """The call that is to be confirmed, and the one that confirms it."""
    line, token = f"DELETE /v1/admin/profiles/{own.name}/pools/{PROVIDER}/{label}", own.home.admin

    def work(connection: socket.socket) -> tuple[bytes, list[bytes]]:
        _, asked = exchange(connection, gateway.request(token, line).encode())
        confirmed = f"{line}?confirm={json.loads(b''.join(asked))['confirm']}"
        return exchange(connection, gateway.request(token, confirmed).encode())

    return own.home.connected(work)


def auth(home: Home) -> Iterator[Row]:
    for count in COUNTS:
        own = profile(home, keys=count)
        hermes_home(own.name)
        cells = {
            "Rust": own.rust("keys", PROVIDER),
            "CLI": own.cli("auth", "list", PROVIDER),
            "gateway": own.manage("GET", "pools"),
        }
        peer = ("Hermes", cell(lambda: [key.label for key in load_pool(PROVIDER).entries()]), None)
        yield Row("list keys", f"{count:,} pool keys", Expected(f"key-{count - 1}"), cells, peer)
    for count in COUNTS:
        # A removal looks for copies in every other profile, so this home has none.
        with Home(f"removal{count}") as alone:
            own = profile(alone, keys=count)
            cells = {
                "Rust": own.rust("remove", f"{PROVIDER}=key-1"),
                "CLI": own.cli("auth", "remove", PROVIDER, "key-1"),
                "gateway": removal(own, "key-1"),
            }
            peer = ("Hermes", cell(lambda: load_pool(PROVIDER).remove_index(2)), None)
            gone, size = Expected('"key-2"', '"key-1"'), f"{count:,} pool keys"
            yield Row("remove a key", size, gone, cells, peer, *changing(own, "auth.json"))


def imports(home: Home) -> Iterator[Row]:
    own = Profile(home, "imported")
    for count in COUNTS:
        file, last = saved("input.env", dotenv(count)), f"S{count - 1}_TOKEN="
        cells = {"Rust": own.rust("import", file), "CLI": own.cli("import", "dotenv", file)}
        floor = process(["install", "-D", file, own.path / ".env"])
        yield Row(
            *("import a `.env`", f"{count:,} secrets", Expected(f"{last}sealed:", SECRET), cells),
            peer=("`install`", floor, Expected(last)),
            undo=partial(shutil.rmtree, own.path, ignore_errors=True),
            outcome=(own.path / ".env").read_text,
        )


def audited(home: Home, count: int) -> tuple[Profile, list[Path]]:
    """A profile whose log has copies of a real record, in files of the size that keyfold's have."""
    own = Profile(home, f"audit{count}")
    folder = home.path / "state" / "audit" / own.name
    if not folder.exists():
        home.run("profile", "create", own.name)
        home.run("check", "-p", own.name, "-c", "git show NUMBER --stat")
        record = (folder / "current.jsonl").read_text().splitlines(keepends=True)[-1]
        each = (16 << 20) // len(record)
        for number, start in enumerate(range(0, count, each), 1):
            lines = (record.replace("NUMBER", str(n)) for n in range(count)[start : start + each])
            name = f"{number:06}" if start + each < count else "current"
            (folder / f"{name}.jsonl").write_text("".join(lines))
    return own, sorted(folder.glob("*.jsonl"))


def audit(home: Home) -> Iterator[Row]:
    for name, most in ("list the last 100 records", 100), ("list all records", None):
        for count in (100, 10_000, 100_000):
            (own, logs), last = audited(home, count), str(most or count)
            cells = {"Rust": own.rust("audit", last), "CLI": own.cli("audit", "--last", last)}
            if most:
                cells["gateway"] = own.manage("GET", f"audit?last={last}")
            floor = ("`tail`", process(["tail", "-n", last, *logs]), None)
            yield Row(name, f"{count:,} records", Expected(f"show {count - 1} "), cells, floor)


def crowded(name: str, count: int) -> Home:
    """A home of so many profiles with ten plain secrets each."""
    home = Home(f"{name}{count}")
    for n in range(count):
        file = home.path / "profiles" / f"p{n}" / ".env"
        file.parent.mkdir(parents=True)
        file.touch(0o600)
        file.write_text(dotenv(10))
    return home


def profiles(_: Home) -> Iterator[Row]:
    for count in COUNTS:
        with crowded("profiles", count) as home:
            shutil.copytree(home.path / "profiles", hermes_home(home.path.name) / "profiles")
            cells = {
                "Rust": Profile(home, "p0").rust("profiles"),
                "CLI": process([KEYFOLD, "--home", home.path, "profile", "list"]),
                "gateway": home.http(home.admin, "GET /v1/admin/profiles"),
                "Python": cell(home.broker.profiles),
            }
            peer = ("Hermes", cell(lambda: [one.name for one in list_profiles()]), None)
            size, last = f"{count:,} profiles", Expected(f"p{count - 1}")
            yield Row("list profiles", size, last, cells, peer)


def doctor(_: Home) -> Iterator[Row]:
    for count in COUNTS:
        with crowded("doctor", count) as home:
            cells = {
                "Rust": Profile(home, "p0").rust("doctor"),
                "CLI": process([KEYFOLD, "--home", home.path, "doctor"]),
            }
            floor = process(["grep", "-r", NAME, home.path / "profiles"])
            size, last = f"{count:,} profiles", Expected(f"p{count - 1}")
            yield Row("`doctor`", size, last, cells, ("`grep -r`", floor, None))
