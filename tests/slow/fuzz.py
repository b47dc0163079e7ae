"""Runs schemathesis against the gateway's OpenAPI document, once for each role and with no token.

Run it with a Python that has schemathesis, as `.ci/full` does.
"""

import argparse
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from harness import ASKS, OUTPUT, ending, environment, expect, serve

SETTINGS = "[limits]\ntimeout_s = 2\n[profile_defaults.approvals]\ntimeout_s = 1\n"
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]
# For each role: how many examples a call gets, and a call that must still work afterwards.
ROLES = {
    "service": (300, "/v1/secrets/API_TOKEN"),
    "approver": (200, "/v1/approvals"),
    "admin": (60, "/v1/admin/profiles"),
    "anybody": (25, "/healthz"),
}


def fuzz(binary: Path, role: str, seed: int) -> bool:
    examples, probe = ROLES[role]
    with serve(binary, SETTINGS) as gateway, ExitStack() as waiting:
        service = gateway.add_profile("acme")
        other = gateway.add_profile("globex")
        # Something for an approver to list and answer.
        gateway.manage("PUT", "profiles/globex", {"approvals": {"timeout_s": 300}})
        for _ in range(8):
            expect("id" in next(waiting.enter_context(gateway.run(other, ASKS))), "nothing waits")
        gateway.manage("PUT", "profiles/acme/secrets/OPENAI_API_KEY", {"value": "fake-" * 8})
        with gateway.run(service, "uname -n") as stream:
            expect((seen := ending(stream))[0] == "sandbox\n", f"no sandbox: {seen}")
        token = own_id = ""
        if role != "anybody":
            path = "profiles/acme/tokens" if role == "service" else "tokens"
            made = gateway.manage("POST", path, {"role": role}, 201)
            token, own_id = made["token"], made["id"]
        command = [
            *(str(Path(sys.executable).with_name("schemathesis")), "run", "--no-color"),
            f"http://{gateway.address}/openapi.json",
            f"--checks={','.join(CHECKS)}",
            f"--seed={seed}",
            *([f"--header=Authorization: Bearer {token}"] if token else []),
        ]
        # Each call's tag lists its roles. The others' calls end at the gate, and need less.
        passes = [
            [f"--include-tag-regex={role}", f"--max-examples={examples}"],
            [f"--exclude-tag-regex={role}", "--max-examples=3", "--phases=examples,fuzzing"],
        ]
        log, env, codes = OUTPUT / f"fuzz-{role}.log", environment(gateway.scratch), []
        env |= {"PYTHONPATH": str(Path(__file__).resolve().parent), "SCHEMATHESIS_HOOKS": "hooks"}
        env["OWN_TOKEN_ID"] = own_id
        with log.open("w") as out:
            for more in passes:
                codes.append(
                    subprocess.call(
                        command + more, cwd=gateway.scratch, env=env, stdout=out, timeout=600
                    )
                )
        lines = log.read_text().splitlines()
        shown = lines if any(codes) else [line for line in lines if " generated, " in line]
        print(role, *shown, sep="\n", flush=True)
        # A run that had revoked its own token would have tested little.
        gateway.call(token, "GET", probe)
    return not any(codes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--role", choices=ROLES, action="append")
    options = parser.parse_args()
    OUTPUT.mkdir(parents=True, exist_ok=True)
    failed = [one for one in options.role or ROLES if not fuzz(options.binary, one, options.seed)]
    expect(not failed, f"schemathesis found faults as {failed}")


if __name__ == "__main__":
    main()
