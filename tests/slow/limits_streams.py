"""The cases of `limits.py` for hooks, MCP and streams to redact."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import Any

from harness import ASKS, expect
from limits_shared import (
    DEEP,
    ENV,
    FILE,
    LAST,
    MASK,
    PROSE,
    SCAN,
    SCAN_MB,
    event,
    generated,
    noise,
    past,
    refuses,
    under,
)
from limits_trial import (
    KEY,
    KIB,
    MIB,
    Act,
    Case,
    Shape,
    Trial,
    has,
    numbered,
    repeated,
    same,
    stream,
)

STRINGS = repeated('"a",', "[", f'"{KEY}"]')
NUMBERS = repeated("0,", "[", f'"{KEY}"]')
OBJECTS = repeated('{"a":0},', "[", f'"{KEY}"]')
TEXT = repeated(PROSE.replace("\n", "\\n"), '"', f'{KEY}"')


def cleans_result(shape: Shape, tool: str = "Read", may_withhold: bool = False) -> Act:
    def act(trial: Trial, size: int) -> None:
        call = event("PostToolUse", tool, "{}", shape(size - 100))
        says = "REDACTED:API_TOKEN" + "|withheld" * may_withhold
        expect(KEY.encode() not in trial.run("hook claude-code", stdin=call, says=says), "a leak")

    return act


def judges_call(shape: Shape, says: str = "git-reset") -> Act:
    def act(trial: Trial, size: int) -> None:
        given = f'{{"command":"{ASKS}","more":{shape(size - 150)}}}'
        trial.run("hook claude-code", stdin=event("PreToolUse", "Bash", given), says=says)

    return act


def exact_event(trial: Trial, size: int) -> None:
    call = event("PreToolUse", "Bash", json.dumps({"command": ASKS})).ljust(size)
    trial.run("hook claude-code", stdin=call, says="128 MiB" if size > 128 * MIB else "git-reset")


def writes_masks(trial: Trial, size: int) -> None:
    path = trial.write("work/app.conf", numbered(lambda n: f"k{n}_token={generated(n)}\n")(size))
    content = numbered(lambda n: f"k{n}_token=***\n")(size)
    call = event("PreToolUse", "Write", json.dumps({"file_path": path, "content": content}))
    trial.run("hook claude-code", stdin=call, says="write-mask")


def patches(trial: Trial, size: int) -> None:
    end = "*** Add File: .env\n+A=1\n*** End Patch\n"
    patch = numbered(lambda n: f"*** Add File: f{n}\n+a\n", "*** Begin Patch\n", end)(size)
    call = event("PreToolUse", "apply_patch", json.dumps({"command": patch}))
    trial.run("hook codex", stdin=call, says=r"deny.*\.env")


def message(number: int, tool: str, arguments: str) -> bytes:
    params = f'{{"name":"{tool}","arguments":{arguments}}}'
    return f'{{"jsonrpc":"2.0","id":{number},"method":"tools/call","params":{params}}}\n'.encode()


def converse(trial: Trial, data: Iterable[bytes], last: int = 1) -> dict[str, Any]:
    """The result of the call whose id is `last`."""
    client = {"name": "limits", "version": "1"}
    params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    hello = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}
    ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    start = f"{json.dumps(hello)}\n{json.dumps(ready)}\n".encode()
    output = trial.run("mcp", stdin=trial.until(chain([start], data), b'"id":%d,' % last))
    answers = {one.get("id"): one for one in map(json.loads, output.splitlines())}
    expect("result" in answers.get(last, {}), f"the answers end with {output[-200:]!r}")
    return dict(answers[last]["result"])


def mcp_redacts(trial: Trial, size: int) -> None:
    result = converse(trial, [message(1, "redact", f'{{"text":{TEXT(size)}}}')])
    same(result["content"][0]["text"], json.loads(TEXT(size)).replace(KEY, MASK))


def mcp_survives(data: Callable[[int], Iterable[bytes]]) -> Act:
    def act(trial: Trial, size: int) -> None:
        result = converse(trial, chain(data(size), [b"\n", message(2, "list_secrets", "{}")]), 2)
        expect(result["structuredContent"] == {"names": ["API_TOKEN"]}, result)

    return act


def mcp_argument(shape: Shape) -> Act:
    return mcp_survives(lambda size: [message(1, "redact", f'{{"text":{shape(size)}}}')])


def mcp_output(trial: Trial, size: int) -> None:
    command = json.dumps({"command": f"yes | head -c {size}"})
    text = converse(trial, [message(1, "run", command)])["structuredContent"]["stdout"]
    gap = f"\n[{size - 256 * KIB} bytes left out]\n" if size > 256 * KIB else ""
    same(text, gap.join(["y\n" * 64 * KIB] * 2))


def relays(shape: Shape, before: str = '{"jsonrpc":"2.0"}\n', is_message: bool = True) -> Act:
    """Only in a message does a secret that is a number get quotes."""

    def act(trial: Trial, size: int) -> None:
        trial.write(ENV, f"{LAST}DB_PASSWORD=1234509876\n")
        line = f'{{"jsonrpc":"2.0","result":{shape(size - 50)},"n":1234509876}}'.ljust(size - 1)
        output = trial.run("run -- cat", stdin=f"{before}{line}\n")
        mask = '"[REDACTED:DB_PASSWORD]"' if is_message else "[REDACTED:DB_PASSWORD]"
        same(output, f"{before}{line}\n".replace(KEY, MASK).replace("1234509876", mask))

    return act


def streams(start: str, unit: str, words: str = "redact") -> Act:
    def act(trial: Trial, size: int) -> None:
        data = chain([start.encode()], stream(unit.encode(), size), [f"\n\n. {KEY}\n".encode()])
        has(trial.run(words, stdin=data)[-200:], MASK)

    return act


def inline_tag(trial: Trial, size: int) -> None:
    text = repeated("x", "a <memory-context>", "</memory-context> b\n")(size)
    same(trial.run("redact", stdin=text), text if size > 64 * KIB else "a  b\n")


def open_tag(trial: Trial, size: int) -> None:
    data = chain([b"<memory-context>\n"], stream(b"y\n", size))
    expect(len(trial.run("redact", stdin=data, says="withheld")) < 200, "the span was shown")


EVENT, EVENT_MB = 128 * MIB, 600
FLOW, FLOW_MB = 64 * MIB, 40
MESSAGE = 16 * MIB - KIB


CASES = [
    under("hook: one long result", cleans_result(TEXT), EVENT, 10, EVENT_MB + 300),
    under("hook: a result of tiny strings", cleans_result(STRINGS), 16 * MIB),
    under("hook: a deep result", cleans_result(DEEP, may_withhold=True), EVENT, 10, EVENT_MB),
    under(
        "hook: a result to wrap, of tiny strings",
        cleans_result(lambda size: f'{{"content":{STRINGS(size - 12)}}}', "WebFetch", True),
        16 * MIB,
    ),
    under("hook: a call with long text", judges_call(TEXT), EVENT, 10, EVENT_MB),
    under(
        "hook: a call with tiny objects",
        judges_call(OBJECTS, "git-reset|deny"),
        EVENT,
        10,
        EVENT_MB,
    ),
    under("hook: a deep call", judges_call(DEEP, "deny.*nesting"), EVENT, 10, EVENT_MB),
    under("hook: a write of many masks", writes_masks, FILE),
    under("hook: a patch of many files", patches, MIB),
    Case("hook: exactly 128 MiB", exact_event, EVENT, cap_mb=EVENT_MB),
    past("hook: a byte over", exact_event, EVENT + 1, 160),
    past("hook: endless", refuses("hook claude-code", "deny.*128 MiB", 0), cap_mb=160),
    under("mcp: long text", mcp_redacts, MESSAGE),
    past("mcp: text that is over", mcp_argument(TEXT), 16 * MIB),
    # The MCP library parses a message whole, at some 200 bytes for each of these.
    under("mcp: tiny objects", mcp_argument(OBJECTS), 2 * MIB),
    under("mcp: deep JSON", mcp_argument(DEEP), MESSAGE),
    Case("mcp: a line of 1 GiB", mcp_survives(partial(stream, b"a")), 1024 * MIB, cap_mb=64),
    Case("mcp: output that is kept", mcp_output, 256 * KIB),
    under("mcp: output that is cut", mcp_output, 80 * MIB, cap_mb=FLOW_MB),
    Case("relay: a first message under 1 MiB", relays(TEXT, ""), MIB - 1),
    Case("relay: a first message over 1 MiB", relays(TEXT, "", False), 2 * MIB),
    Case("relay: a banner under 16 KiB", relays(TEXT, "\n" * (16 * KIB - 1)), KIB),
    Case("relay: a banner of 16 KiB", relays(TEXT, "\n" * 16 * KIB, False), KIB),
    under("relay: a message under 256 MiB", relays(TEXT), SCAN - 1, 10, SCAN_MB + 300),
    Case(
        "relay: a message over 256 MiB", relays(TEXT, is_message=False), SCAN + MIB, cap_mb=SCAN_MB
    ),
    under("relay: tiny numbers", relays(NUMBERS), 8 * MIB),
    under("relay: deep JSON", relays(DEEP), 16 * MIB),
    under("stream: one word", streams("", "a"), FLOW, cap_mb=FLOW_MB),
    under("stream: one assignment", streams("password=", generated(1)), FLOW, cap_mb=FLOW_MB),
    under(
        "stream: one key",
        streams("-----BEGIN " + "PRIVATE KEY-----\n", noise(64) + "\n"),
        FLOW,
        cap_mb=FLOW_MB,
    ),
    under("stream: one URL", streams("https://user:", "a%20"), FLOW, cap_mb=FLOW_MB),
    under("stream: colour codes", streams(KEY[:10], "\x1b[0m"), FLOW, cap_mb=FLOW_MB),
    under("stream: starts of a secret", streams("", KEY[:12]), FLOW, cap_mb=FLOW_MB),
    under("stream: secrets that touch", streams("", KEY), FLOW, cap_mb=FLOW_MB),
    under(
        "stream: tags that never close", streams("", "a <memory-context> b "), FLOW, cap_mb=FLOW_MB
    ),
    under("stream: an open span", open_tag, FLOW, cap_mb=FLOW_MB),
    under(
        "stream: a wrapper's spaced name",
        streams("</untrusted", " ", "wrap --source web"),
        FLOW,
        cap_mb=FLOW_MB,
    ),
    under("stream: a command's one line", streams("{", "a", "run -- cat"), FLOW, cap_mb=FLOW_MB),
    Case("stream: a tag within 64 KiB", inline_tag, 64 * KIB),
    Case("stream: a tag past 64 KiB", inline_tag, 65 * KIB),
]
