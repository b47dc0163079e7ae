"""The cases of `limits.py` for the gateway's heads, bodies and output."""

import json
import socket
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import chain

from harness import Gateway, ending, expect
from limits_shared import FILE, MASK, PROSE, noise, past, under
from limits_trial import KIB, MIB, Act, Case, Shape, Trial, has, nested, repeated, same, stream


def exchange(gateway: Gateway, data: Iterable[bytes]) -> bytes:
    """The start of the answer, which may come before all is sent."""
    host, _, port = gateway.address.rpartition(":")
    with socket.create_connection((host, int(port)), timeout=30) as connection:
        with suppress(ConnectionError):
            for chunk in data:
                connection.sendall(chunk)
        return connection.recv(4 * KIB)


def head(token: str, call: str, *more: str) -> bytes:
    lines = [f"{call} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {token}", *more]
    return "\r\n".join([*lines, "", ""]).encode()


def sends_head(status: int) -> Act:
    def act(trial: Trial, size: int) -> None:
        with trial.gateway() as (gateway, token):
            start = head(token, "GET /healthz", "X-Pad: ").removesuffix(b"\r\n\r\n")
            data = [start.ljust(size - 4, b"a") + b"\r\n\r\n"]
            answer = exchange(gateway, data if size else chain([start], stream(b"a")))
            has(answer, f"HTTP/1.1 {status} ")

    return act


def sends_body(call: str, shape: Shape | None, status: int, kind: str = "application/json") -> Act:
    """With no shape, the body has no end."""

    def act(trial: Trial, size: int) -> None:
        with trial.gateway() as (gateway, token):
            start = partial(head, gateway.admin if "admin" in call else token, call)
            if shape:
                body = shape(size).encode()
                framing, data = f"Content-Length: {len(body)}", iter([body])
            else:
                framing = "Transfer-Encoding: chunked"
                data = stream(b"1000\r\n" + bytes(0x1000) + b"\r\n")
            answer = exchange(gateway, chain([start(f"Content-Type: {kind}", framing)], data))
            has(answer, f"HTTP/1.1 {status} ")

    return act


def executes(trial: Trial, size: int) -> None:
    with trial.gateway() as (gateway, token):
        with gateway.run(token, "echo $API_TOKEN".ljust(size)) as events:
            same(ending(events)[0], f"{MASK}\n")


def overflows(trial: Trial, size: int) -> None:
    with trial.gateway() as (gateway, token):
        gateway.manage("PUT", "profiles/acme", {"limits": {"output_mib": size // MIB}})
        with gateway.run(token, "yes") as events:
            output, last = ending(events)
        expect(size // 2 < len(output) <= size + MIB, f"{len(output)} bytes came")
        has(last["reason"], "output")


def redacts_unread(trial: Trial, size: int) -> None:
    text = repeated(PROSE)(size).encode()
    with trial.gateway() as (gateway, token):
        with gateway.send(token, "POST", "/v1/redact", text) as response:
            same(response.read(), text)


def field(name: str, unit: str) -> Shape:
    return repeated(unit, f'{{"{name}":"', '"}')


def command_of(size: int) -> str:
    return json.dumps({"command": "true".ljust(size)})


ADMIN = "PUT /v1/admin/profiles/acme"


CASES = [
    Case("gateway: a head of 16 KiB", sends_head(200), 16 * KIB),
    past("gateway: a head a byte over", sends_head(431), 16 * KIB + 1),
    Case("gateway: an endless head", sends_head(431), cap_mb=64),
    under("gateway: a body of 4 MiB", sends_body("POST /v1/scan", field("text", "a"), 200), FILE),
    under(
        "gateway: tiny arguments",
        sends_body("POST /v1/check", repeated('"",', '{"argv":["echo",', '""]}'), 200),
        FILE,
    ),
    under("gateway: a long path", sends_body("POST /v1/check", field("write", "a/"), 200), FILE),
    under(
        "gateway: memory entries",
        sends_body("POST /v1/scan", field("memory", "a\\n\\n"), 200),
        FILE,
    ),
    past(
        "gateway: deep JSON", sends_body("POST /v1/check", nested('{"argv":', "1", "}"), 400), FILE
    ),
    past(
        "gateway: a body a byte over",
        sends_body("POST /v1/scan", field("text", "a"), 413),
        FILE + 1,
    ),
    Case("gateway: an endless body", sends_body("POST /v1/scan", None, 413), cap_mb=64),
    Case(
        "gateway: an endless tar",
        sends_body("POST /v1/scan", None, 413, "application/x-tar"),
        cap_mb=64,
    ),
    Case("gateway: a command under 128 KiB", executes, 128 * KIB - 1),
    past("gateway: a command of 128 KiB", sends_body("POST /v1/exec", command_of, 413), 128 * KIB),
    Case(
        "gateway: a file of 1 MiB",
        sends_body(f"{ADMIN}/files/key", noise, 200, "application/octet-stream"),
        MIB,
    ),
    past(
        "gateway: a file a byte over",
        sends_body(f"{ADMIN}/files/key", noise, 413, "application/octet-stream"),
        MIB + 1,
    ),
    past(
        "gateway: a write over 1 MiB",
        sends_body("POST /v1/stored/memory/a.md", field("content", "a"), 413),
        MIB + KIB,
    ),
    Case("gateway: endless output", overflows, 16 * MIB, cap_mb=64),
    under("gateway: a stream that is read late", redacts_unread, 60 * MIB, cap_mb=160),
]
