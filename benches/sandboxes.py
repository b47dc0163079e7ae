"""Times warm Docker and SSH sandboxes beside `docker exec` and `ssh`. `benches/run` starts it."""

import getpass
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import corpus
from gateway import KEYFOLD, call, gateway, timed
from timing import Command, seconds, table

WORK = corpus.WORK / "sandboxes"
HOME = WORK / "home"
IMAGE, PEER, ROUNDS, FILES = "keyfold-bench:busybox", "keyfold-bench-peer", 40, 100
SSH: Command = [
    *("ssh", "-p2222", "-i", WORK / "key", f"-oUserKnownHostsFile={WORK / 'known'}"),
    *("-oBatchMode=yes", "127.0.0.1", "true"),
]
POLICIES = {
    "docker": f'image = "{IMAGE}"',
    "ssh": f'host = "127.0.0.1"\nport = 2222\nuser = "{getpass.getuser()}"\n'
    f'identity_file = "{WORK}/key"\nknown_hosts = "{WORK}/known"',
}


def shell(script: str) -> None:
    subprocess.run(["sh", "-ec", script], cwd=WORK, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def services() -> Iterator[None]:
    """A container for `docker exec`, and an sshd whose sessions read no start-up file of ours."""
    shell(f"""mkdir -p root/bin /run/sshd; cp /bin/busybox root/bin
        for one in $(busybox --list); do test $one = busybox || ln -s busybox root/bin/$one; done
        tar -C root -c . | docker import - {IMAGE}
        docker run -d --rm --network none --name {PEER} {IMAGE} sleep 900
        for key in host key; do ssh-keygen -q -t ed25519 -N '' -f $key; done
        echo "[127.0.0.1]:2222 $(cat host.pub)" > known""")
    options = [
        *("ListenAddress=127.0.0.1:2222", f"HostKey={WORK}/host", "StrictModes=no"),
        *(f"AuthorizedKeysFile={WORK}/key.pub", "PidFile=none", f"SetEnv=HOME={WORK}"),
    ]
    with subprocess.Popen(["/usr/sbin/sshd", "-Df/dev/null", *(f"-o{o}" for o in options)]) as sshd:
        try:
            time.sleep(0.5)
            yield
        finally:
            subprocess.run(
                [KEYFOLD, "--home", HOME, "sandbox", "close", "-pp"], capture_output=True
            )
            sshd.terminate()
            shell(f"docker rm -f {PEER}; docker rmi -f {IMAGE}")


def row(kind: str, files: int, peer: Command) -> list[str]:
    declared = "".join(f'[[files]]\npath = "f{n}"\n' for n in range(files))
    policy = f'sandbox = "s"\n[sandboxes.s]\nkind = "{kind}"\n{POLICIES[kind]}\n{declared}'
    (HOME / "profiles/p/profile.toml").write_text(policy)
    keyfold: Command = [KEYFOLD, "--home", HOME, "-p", "p"]
    run, theirs = seconds([[*keyfold, "run", "--session", "s", "--", "true"], peer], ROUNDS)
    [cold] = seconds([[*keyfold, "run", "--", "true"]], 5)
    create: Command = [*keyfold, "token", "create", "--role", "agent"]
    token = subprocess.check_output(create, text=True).strip()
    with gateway(HOME) as running:

        def execute() -> None:
            body = {"command": "true", "session": "s"}
            if call(running.address, token, "POST", "/v1/exec", body).get("code") != 0:
                sys.exit(f"exec failed in {kind}")

        served = statistics.median([timed(execute) for _ in range(ROUNDS + 1)][1:])
    warm = (f"{one * 1000:.1f} ({theirs / one:.1f}x)" for one in (run, served))
    return [f"{kind}, {files} files", f"{theirs * 1000:.1f}", *warm, f"{cold * 1000:.0f}"]


def main() -> None:
    shutil.rmtree(WORK, ignore_errors=True)
    files: Path = HOME / "profiles/p/files"
    files.mkdir(parents=True)
    values = corpus.values(20 + FILES)
    (files.parent / ".env").write_text("".join(f"S{n}_TOKEN={values[n]}\n" for n in range(20)))
    for n, value in enumerate(values[20:]):
        (files / f"f{n}").write_text(json.dumps({"token": value, "note": "word " * 400}))
    peers: dict[str, Command] = {"docker": ["docker", "exec", PEER, "true"], "ssh": SSH}
    with services():
        rows = [row(kind, count, peer) for kind, peer in peers.items() for count in (0, FILES)]
    table(["ms for `true`", "peer", "`run --session`", "`exec`", "`run`, no session"], rows)
    shutil.rmtree(WORK)


if __name__ == "__main__":
    main()
