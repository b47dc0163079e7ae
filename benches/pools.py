"""Times pools and sealing beside `hermes auth`. `benches/run` starts it."""

import json
import os
import shutil
import subprocess
import sys

import corpus
from timing import Command, figures, seconds, table

WORK = corpus.WORK / "pools"
KEYFOLD: Command = [
    corpus.ROOT / "target" / "release" / "keyfold",
    *("--home", WORK / "live" / "keyfold", "-p", "default"),
]


def make_homes(keys: int) -> None:
    """A Hermes home with one pool and 50 variables, and its import."""
    shutil.rmtree(WORK, ignore_errors=True)
    hermes = WORK / "live" / "hermes"
    hermes.mkdir(parents=True)
    values = corpus.values(keys + 50)
    pool = [
        {
            "id": f"a{n:05x}",
            "label": f"key-{n}",
            "auth_type": "api_key",
            "priority": n,
            "source": "manual",
            "access_token": value,
        }
        for n, value in enumerate(values[50:])
    ]
    auth = {"version": 1, "credential_pool": {"openrouter": pool}}
    (hermes / "auth.json").write_text(json.dumps(auth))
    (hermes / ".env").write_text("".join(f"S{n}_TOKEN={v}\n" for n, v in enumerate(values[:50])))
    (hermes / "config.yaml").write_text("credential_pool_strategies: {openrouter: round_robin}\n")
    subprocess.run([*KEYFOLD, "import", "hermes", hermes], check=True, capture_output=True)
    shutil.copytree(WORK / "live", WORK / "saved")


def put_back() -> None:
    for store in (WORK / "saved").rglob("auth.json"):
        shutil.copy(store, WORK / "live" / store.relative_to(WORK / "saved"))
    os.sync()


def check_removal(program: Command) -> None:
    """A fast command that removes nothing would prove nothing."""
    put_back()
    listing = [*program, "auth", "list", "openrouter"]
    before = subprocess.check_output(listing)
    subprocess.check_output([*program, "auth", "remove", "openrouter", "key-1"])
    if b"key-1 " not in before or b"key-1 " in subprocess.check_output(listing):
        sys.exit(f"{program[0]} did not remove the key")


def main() -> None:
    os.environ["HERMES_HOME"] = str(WORK / "live" / "hermes")
    rows = []
    for keys in (5, 100):
        make_homes(keys)
        check_removal(KEYFOLD)
        check_removal(["hermes"])
        row = [str(keys)]
        for words in (["list"], ["remove", "openrouter", "key-1"]):
            both: list[Command] = [[*KEYFOLD, "auth", *words], ["hermes", "auth", *words]]
            ours, theirs = seconds(both, 15, put_back)
            row += [f"{ours * 1e3:.1f} ms", f"{theirs * 1e3:.0f} ms ({theirs / ours:.0f}x)"]
        put_back()
        sh, run = seconds([["sh", "-c", "/bin/true"], [*KEYFOLD, "run", "--", "true"]], 1000)
        lease = figures([sys.argv[1], WORK / "live" / "keyfold", "default", "--lease"])
        rows.append([*row, f"{run * 1e3:.2f} ms ({run / sh:.1f}x)", f"{lease['lease']:.0f} ns"])
    headings = [
        "keys",
        "`auth list`",
        "Hermes",
        "`auth remove`",
        "Hermes",
        "`run -- true` (x `sh`)",
        "lease",
    ]
    table(headings, rows)


if __name__ == "__main__":
    main()
