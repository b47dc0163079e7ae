"""Profiles of each size for `interfaces.py`, each imported from a Hermes home of the same."""

import json
import os
import shutil
from functools import cache
from pathlib import Path

import corpus
from clients import WORK, Home, Profile

COUNTS = (10, 500, 5000)
VALUES = corpus.values(2 * COUNTS[-1])
# In a vendor's format, so that Hermes can mask it too.
NAME, SECRET = "S1_TOKEN", VALUES[1]
MASK = f"[REDACTED:{NAME}]"
KEYS = VALUES[COUNTS[-1] :]


def variables(count: int) -> dict[str, str]:
    return {f"S{n}_TOKEN": value for n, value in enumerate(VALUES[:count])}


def dotenv(count: int) -> str:
    return "".join(f"{name}={value}\n" for name, value in variables(count).items())


def hermes_home(name: str) -> Path:
    """Makes it the one that Hermes uses."""
    path = WORK / "hermes" / name
    path.mkdir(parents=True, exist_ok=True)
    os.environ["HERMES_HOME"] = str(path)
    return path


def profile(
    home: Home, secrets: int = 10, keys: int = 0, files: int = 0, staged: bool = False
) -> Profile:
    """All its values are sealed. With `staged`, its writes to memory wait for an approval."""
    return imported(home, secrets, keys, files, staged)


@cache
def imported(home: Home, secrets: int, keys: int, files: int, staged: bool) -> Profile:
    name = f"s{secrets}-k{keys}-f{files}{'-staged' * staged}"
    shutil.rmtree(hermes_home(name))
    source = hermes_home(name)
    (source / ".env").write_text(dotenv(secrets))
    common = {"auth_type": "api_key", "source": "manual"}
    pool = [
        {"id": f"a{n:05x}", "label": f"key-{n}", "priority": n, "access_token": key, **common}
        for n, key in enumerate(KEYS[:keys])
    ]
    auth = {"version": 1, "credential_pool": {"openrouter": pool} if pool else {}}
    (source / "auth.json").write_text(json.dumps(auth))
    paths = [f"account{n}.json" for n in range(files)]
    for path, key in zip(paths, KEYS, strict=False):
        (source / path).write_text(json.dumps({"project": "shop", "client_secret": key}))
    config = {"terminal": {"credential_files": paths}, "memory": {"write_approval": staged}}
    (source / "config.yaml").write_text(json.dumps(config))
    home.run("import", "hermes", source, "-p", name)
    made = Profile(home, name)
    if files:
        with (made.path / "profile.toml").open("a") as policy:
            policy.write("\n[hooks]\ninject = true\n")
    return made
