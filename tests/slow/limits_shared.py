"""The inputs and steps that several tables of `limits.py` use."""

import base64
import hashlib
import json

from harness import ASKS, expect
from limits_trial import KEY, MIB, PROFILE, Act, Case, Trial, nested, repeated, stream

FILE = 4 * MIB
ENV, POLICY = f"{PROFILE}/.env", f"{PROFILE}/profile.toml"
MASK = "[REDACTED:API_TOKEN]"
LAST = f"API_TOKEN={KEY}\n"
PROSE = "The build ran in the usual time, and each of its tests passed.\n"


def generated(number: int) -> str:
    digest = hashlib.sha256(b"%d" % number).digest()
    return "fake" + base64.b32encode(digest).decode()[:28].swapcase()


def noise(size: int) -> str:
    return base64.urlsafe_b64encode(hashlib.shake_128(b"fake").digest(size)).decode()[:size]


def alias_bomb(levels: int) -> str:
    lines = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(levels))
    return "a0: &a0 [x]\n" + "".join(lines)


def wide_aliases(size: int) -> str:
    """One long text, and many aliases of it."""
    return f"a: &a {'x' * (size // 2)}\n" + repeated("*a, ", "b: [", "x]\n")(min(size // 2, 40_000))


def refuses(words: str, says: str, status: int = 1) -> Act:
    """With input of that size, or for 0 with no end."""
    return lambda trial, size: trial.run(
        words, stdin=b"y" * size or stream(b"y\n"), status=status, says=says
    )


COMMENTS = repeated("#\n")
STATEMENTS = repeated("echo a b c\n", end=ASKS)


def verdict_on(trial: Trial, command: str, verdict: str, rule: str) -> None:
    answer = json.loads(trial.run("check --jsonl", stdin=json.dumps({"command": command}) + "\n"))
    rules = [finding["rule"] for finding in answer["findings"]]
    expect(answer["verdict"] == verdict, f"{answer['verdict']}, not {verdict}: {rules[:5]}")
    expect(not rule or rule in rules, f"no {rule} in {rules[:5]}")


DEEP = nested("[", f'"{KEY}"', "]")


def event(name: str, tool: str, given: str, result: str = "null") -> str:
    start = f'{{"hook_event_name":"{name}","tool_name":"{tool}"'
    return f'{start},"tool_input":{given},"tool_response":{result}}}'


def under(name: str, act: Act, size: int, cap_s: int = 5, cap_mb: int = 512) -> Case:
    """A shape that must work at this size, and at a tenth of it."""
    return Case(name, act, size, True, cap_s, cap_mb)


def past(name: str, act: Act, size: int = 0, cap_mb: int = 64) -> Case:
    """Input that must be refused at once."""
    return Case(name, act, size, False, 1, cap_mb)


SCAN, SCAN_MB = 256 * MIB, 1150
