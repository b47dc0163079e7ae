"""Times the hooks, the MCP server and the Python package, beside `sh` and Hermes Agent."""

import json
import statistics
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path

import keyfold
from agent import secret_scope
from agent.redact import redact_terminal_output
from tools.approval import detect_dangerous_command, detect_hardline_command

import corpus
import harmless
from timing import seconds, table

KEYFOLD = harmless.KEYFOLD


def each(work: Callable[[str], object], inputs: Sequence[str]) -> float:
    """The median microseconds of one call."""
    times = []
    for one in inputs:
        start = time.perf_counter_ns()
        work(one)
        times.append(time.perf_counter_ns() - start)
    return statistics.median(times) / 1000


def slices(text: bytes, size: int, count: int) -> list[str]:
    step = len(text) // count
    return [text[n * step : n * step + size].decode(errors="replace") for n in range(count)]


def reading(get_secret: Callable[[str], object]) -> float:
    rounds = timeit.repeat("get('SERVICE_7_TOKEN')", globals={"get": get_secret}, number=200_000)
    return statistics.median(rounds) / 200_000 * 1e6


def python(home: Path, text: bytes, values: dict[str, str]) -> None:
    broker = keyfold.Broker(home, multiplex=True)
    secret_scope.set_multiplex_active(True)
    secret_scope.set_secret_scope(values)
    rows = []
    for name, size, count in ("200 bytes", 200, 5000), ("100 kB", 100_000, 80):
        inputs = slices(text, size, count)
        ours = each(lambda one: broker.redact("acme", one), inputs)
        rows.append(
            (
                f"`redact`, {name}",
                ours,
                each(lambda one: redact_terminal_output(one, "env"), inputs),
            )
        )
    lines = harmless.commands()[::4]
    theirs = each(lambda one: (detect_hardline_command(one), detect_dangerous_command(one)), lines)
    rows.append(("`check`, audited", each(lambda one: broker.check("acme", one), lines), theirs))
    with broker.scope("acme"):
        rows.append(("`get_secret`", reading(keyfold.get_secret), reading(secret_scope.get_secret)))
    table(
        ["from Python, µs", "keyfold", "Hermes"],
        [
            (name, f"{ours:.3g}", f"{theirs:.2f} ({theirs / ours:.1f}x)")
            for name, ours, theirs in rows
        ],
    )


def hooks(home: Path, text: bytes) -> None:
    call = {
        "session_id": "one",
        "cwd": str(home.parent),
        "tool_input": {"command": "git log -3 | head"},
    }
    before = call | {"hook_event_name": "PreToolUse", "tool_name": "Bash"}
    after = call | {"hook_event_name": "PostToolUse", "tool_name": "Read"}
    events = {
        "before a command": before,
        "after a result of 2 kB": after | {"tool_response": slices(text, 2000, 9)[4]},
        "after a result of 100 kB": after | {"tool_response": slices(text, 100_000, 9)[4]},
    }
    hook = [str(KEYFOLD), "--home", str(home), "hook"]
    rows: list[tuple[str, list[float]]] = []
    for name, event in events.items():
        (home.parent / "event").write_text(json.dumps(event))
        said = subprocess.check_output([*hook, "claude-code"], input=json.dumps(event).encode())
        assert b'"deny"' not in said and b"withheld" not in said, said
        commands = [[*hook, "claude-code"], ["sh", "-c", "/bin/true"]]
        rows.append((name, seconds(commands, 500, stdin=home.parent / "event")))
    shell = [*hook, "shell", "-p", "acme", "--", "true"]
    rows.append(("the redactor round `true`", seconds([shell, ["sh", "-c", "/bin/true"]], 500)))
    table(
        ["hook", "ms", "x `sh -c /bin/true`"],
        [(name, f"{ours * 1000:.2f}", f"{ours / floor:.1f}") for name, (ours, floor) in rows],
    )


def mcp(home: Path, text: bytes) -> None:
    command = [str(KEYFOLD), "--home", str(home), "mcp", "-p", "acme"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as server:

        def ask(line: str) -> None:
            assert server.stdin and server.stdout
            server.stdin.write(line)
            assert '"isError":true' not in server.stdout.readline()

        def line(method: str, params: object) -> str:
            return (
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}) + "\n"
            )

        client = {"name": "bench", "version": "1"}
        ask(
            line(
                "initialize",
                {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client},
            )
        )
        calls = {
            "`check`": {"name": "check", "arguments": {"command": "git log -3 | head"}},
            "`redact`, 100 kB": {
                "name": "redact",
                "arguments": {"text": slices(text, 100_000, 9)[4]},
            },
            "`run`, `true`": {"name": "run", "arguments": {"command": "true"}},
        }
        rows = [
            (name, f"{each(ask, [line('tools/call', one)] * 300) / 1000:.2f}")
            for name, one in calls.items()
        ]
    table(["MCP call", "ms"], rows)


def main() -> None:
    text = corpus.real("source").read_bytes()
    values = {f"SERVICE_{n}_TOKEN": value for n, value in enumerate(corpus.values(50))}
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder, "home")
        (home / "profiles/acme").mkdir(parents=True)
        (home / "profiles/acme/.env").write_text("".join(f"{k}={v}\n" for k, v in values.items()))
        link = [str(KEYFOLD), "--home", str(home), "profile", "link", folder, "-p", "acme"]
        subprocess.run(link, check=True, capture_output=True)
        hooks(home, text)
        python(home, text, values)
        mcp(home, text)


if __name__ == "__main__":
    main()
