"""Keeps a gateway busy, and fails unless its memory, descriptors, threads and processes stay flat.

The first quarter is warm-up. The median of the window that follows is compared with that of the
last window. A window is a whole number of the gateway's sweeps, since what deleted profiles leave
builds up between two of them. Runs of under 80 s have overlapping windows, and only try the mix.
"""

import argparse
import ctypes
import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median

from harness import ASKS, Gateway, ending, expect, fake, serve

PROFILES = 50
SWEEP_S = 30
SETTINGS = "[profile_defaults.approvals]\ntimeout_s = 3\n"
PR_SET_CHILD_SUBREAPER = 36
# How much each may grow: a share of the early median, plus an amount.
TOLERANCE = {
    "RSS, MiB": (0.10, 2),
    "descriptors": (0, 16),
    "threads": (0, 6),
    "processes": (0, 12),
    "zombies": (0, 2),
}


class Mix:
    """Each action is given its turn's number, and takes the profiles in turn."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.profiles = [(f"p{n}", gateway.add_profile(f"p{n}")) for n in range(PROFILES)]
        self.approver = gateway.token("approver")

    def rates(self) -> dict[Callable[[str, str, int], None], float]:
        """Turns a second, at most."""
        return {
            self.read: 100,
            self.redact: 50,
            self.stream: 4,
            self.check: 20,
            self.lease: 5,
            self.run: 10,
            self.time_out: 2,
            self.leave: 2,
            self.background: 2,
            self.answer: 2,
            self.ignore: 0.3,
            self.abandon: 2,
            self.edit: 5,
            self.revoke: 3,
            self.churn: 0.5,
        }

    def read(self, name: str, token: str, turn: int) -> None:
        answer = self.gateway.call(token, "GET", "/v1/secrets/API_TOKEN")
        expect(answer["value"] == fake(name), answer)
        if turn % 7 == 0:
            self.gateway.call(token, "GET", f"/v1/secrets/UNSET_{turn}", status=404)

    def masked(self, name: str, token: str, body: object) -> None:
        with self.gateway.send(token, "POST", "/v1/redact", body) as response:
            text = response.read().decode()
        expect(fake(name) not in text and text.endswith(" end\n"), text[-200:])

    def redact(self, name: str, token: str, turn: int) -> None:
        self.masked(name, token, f"{turn} {fake(name)} end\n".encode())

    def stream(self, name: str, token: str, turn: int) -> None:
        text = f"{turn} some words of a log, {fake(name)} end\n".encode() * 4000
        self.masked(name, token, (text[at : at + 8191] for at in range(0, len(text), 8191)))

    def check(self, name: str, token: str, turn: int) -> None:
        command, verdict = (ASKS, "ask") if turn % 3 else (f"echo {turn}", "allow")
        body = {"command": command, "session": f"check-{turn}"}
        answer = self.gateway.call(token, "POST", "/v1/check", body)
        expect(answer["verdict"] == verdict, answer)

    def lease(self, name: str, token: str, turn: int) -> None:
        key = self.gateway.call(token, "POST", "/v1/pools/openai/lease")
        self.gateway.call(
            token, "POST", "/v1/pools/openai/report", {"id": key["id"], "status": 200}
        )

    def exits(self, token: str, command: str, code: int, **more: object) -> str:
        with self.gateway.run(token, command, **more) as stream:
            text, last = ending(stream)
        expect(last.get("code") == code, last)
        return text

    def run(self, name: str, token: str, turn: int) -> None:
        text = self.exits(token, "cat", 0, stdin=f"{fake(name)} end", session=f"run-{turn}")
        expect(fake(name) not in text and text.endswith(" end"), text)

    def time_out(self, name: str, token: str, turn: int) -> None:
        self.exits(token, "sleep 900", 124, timeout_s=0.2)

    def leave(self, name: str, token: str, turn: int) -> None:
        with self.gateway.run(token, "seq 100000; sleep 900") as stream:
            expect((first := next(stream))["event"] == "stdout", first)

    def background(self, name: str, token: str, turn: int) -> None:
        self.exits(token, "sleep 900 & (sleep 900 >/dev/null 2>&1 &); echo started", 0)

    def answer(self, name: str, token: str, turn: int) -> None:
        decision, event = ("once", "exit") if turn % 3 else ("deny", "denied")
        with self.gateway.run(token, ASKS, session=f"answer-{turn}") as stream:
            path = f"/v1/approvals/{next(stream)['id']}"
            self.gateway.call(self.approver, "POST", path, {"decision": decision})
            expect((last := ending(stream)[1])["event"] == event, last)

    def ignore(self, name: str, token: str, turn: int) -> None:
        with self.gateway.run(token, ASKS, session=f"ignore-{turn}") as stream:
            expect((seen := [one["event"] for one in stream]) == ["approval", "denied"], seen)

    def abandon(self, name: str, token: str, turn: int) -> None:
        with self.gateway.run(token, ASKS, session=f"abandon-{turn}") as stream:
            expect((first := next(stream))["event"] == "approval", first)

    def edit(self, name: str, token: str, turn: int) -> None:
        # A profile keeps 64 KiB of replaced values. Large ones in one profile fill that early.
        name, token = self.profiles[0]
        value = fake(f"rotated{turn}") + os.urandom(4096).hex()
        if turn % 2:
            self.gateway.manage("PUT", f"profiles/{name}/secrets/ROTATED_KEY", {"value": value})
        else:
            path = self.gateway.scratch / "home" / "profiles" / name / ".env"
            line = f"ROTATED_KEY={value}\n"
            kept = re.sub(r"(?m)^ROTATED_KEY=.*\n", "", path.read_text())
            new = self.gateway.scratch / "env"
            new.touch(0o600)
            new.write_text(kept + line)
            new.replace(path)
        answer = self.gateway.call(token, "GET", "/v1/secrets/ROTATED_KEY")
        expect(answer["value"] == value, "an edit was not seen")

    def revoke(self, name: str, token: str, turn: int) -> None:
        made = self.gateway.manage("POST", f"profiles/{name}/tokens", {"role": "service"}, 201)
        self.read(name, made["token"], turn)
        self.gateway.manage("DELETE", f"profiles/{name}/tokens/{made['id']}", status=204)
        self.gateway.call(made["token"], "GET", "/v1/secrets/API_TOKEN", status=401)

    def churn(self, name: str, token: str, turn: int) -> None:
        name = f"brief{turn}"
        token = self.gateway.add_profile(name)
        self.run(name, token, turn)
        confirm = self.gateway.manage("DELETE", f"profiles/{name}", status=428)["confirm"]
        self.gateway.manage("DELETE", f"profiles/{name}?confirm={confirm}", status=204)
        self.gateway.call(token, "GET", "/v1/secrets/API_TOKEN", status=401)

    def repeat(self, action: Callable[[str, str, int], None], stop: threading.Event) -> int:
        turn, pause, due = 0, 1 / self.rates()[action], time.monotonic()
        try:
            while not stop.wait(due - time.monotonic()):
                due = time.monotonic() + pause
                action(*self.profiles[turn % PROFILES], turn)
                turn += 1
        finally:
            stop.set()
        return turn


def descendants() -> list[str]:
    """The state of each process beneath this one."""
    children = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(FileNotFoundError, ProcessLookupError):
            stat = Path(f"/proc/{pid}/stat").read_bytes()
            state, parent = stat.rpartition(b")")[2].decode().split()[:2]
            children[parent].append((pid, state))
    found = children[str(os.getpid())]
    for pid, _ in found:
        found += children[pid]
    return [state for _, state in found]


def sample(pid: int) -> tuple[float, ...]:
    """In the order of TOLERANCE."""
    folder, states = Path(f"/proc/{pid}"), descendants()
    rss = int((folder / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20
    files, threads = (len(os.listdir(folder / name)) for name in ("fd", "task"))
    return rss, files, threads, len(states) - 1, states.count("Z")


def soak(gateway: Gateway, seconds: int) -> list[tuple[float, ...]]:
    """One sample a second."""
    mix, stop, samples = Mix(gateway), threading.Event(), []
    for name, token in mix.profiles:
        mix.run(name, token, 0)
    with ThreadPoolExecutor(len(mix.rates())) as pool:
        turns = {one.__name__: pool.submit(mix.repeat, one, stop) for one in mix.rates()}
        start = time.monotonic()
        try:
            for second in range(1, seconds + 1):
                if stop.wait(start + second - time.monotonic()):
                    break
                samples.append(sample(gateway.process.pid))
        finally:
            stop.set()
    print(", ".join(f"{name} {done.result()}" for name, done in turns.items()))
    return samples


def grown(samples: list[tuple[float, ...]]) -> list[str]:
    warm, window = len(samples) // 4, SWEEP_S * max(1, len(samples) // (5 * SWEEP_S))
    print(f"medians of {window} s, after {warm} s of warm-up and at the end")
    print(f"{'':12}{'early':>9}{'late':>9}{'allowed':>9}{'peak':>9}")
    over = []
    for column, (name, (share, amount)) in enumerate(TOLERANCE.items()):
        values = [one[column] for one in samples]
        early, late = median(values[warm : warm + window]), median(values[-window:])
        allowed = early * (1 + share) + amount
        print(f"{name:12}{early:9.1f}{late:9.1f}{allowed:9.1f}{max(values):9.1f}")
        if late > allowed:
            over.append(name)
    return over


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--seconds", type=int, default=600)
    options = parser.parse_args()
    if options.seconds < 2 * SWEEP_S:
        parser.error(f"--seconds must be at least {2 * SWEEP_S}")
    # Orphans then become this process's children, and are still counted.
    expect(ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0, "prctl failed")
    with serve(options.binary, SETTINGS) as gateway:
        over = grown(soak(gateway, options.seconds))
    deadline = time.monotonic() + 5
    while (left := set(descendants()) - {"Z"}) and time.monotonic() < deadline:
        time.sleep(0.1)
    expect(not left, "processes outlived the gateway")
    expect(not over, f"these grew: {over}")
    print("soak: flat, and nothing outlived the gateway")


if __name__ == "__main__":
    main()
