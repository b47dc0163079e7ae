"""Builds the benchmark's inputs from text that is on this machine."""

import base64
import itertools
import os
import random
import string
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "target" / "bench"
SIZE = 128_000_000
CARGO_HOME = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
ALNUM = string.ascii_letters + string.digits


def source_trees() -> dict[str, list[Path]]:
    """Rust from the registry cache, Python's standard library and the system's C headers."""
    python = Path(sysconfig.get_paths()["stdlib"]).rglob("*.py")
    return {
        "Rust": sorted((CARGO_HOME / "registry" / "src").rglob("*.rs")),
        "Python": sorted(path for path in python if "site-packages" not in path.parts),
        "C": sorted(path for path in Path("/usr/include").rglob("*") if path.is_file()),
    }


def values(count: int) -> list[str]:
    """Made-up secrets in the usual shapes. A longer list starts with every shorter one."""
    rng = random.Random(1)

    def text(alphabet: str, length: int) -> str:
        return "".join(rng.choices(alphabet, k=length))

    shapes: list[Callable[[], str]] = [
        lambda: text(ALNUM, rng.randint(16, 48)),
        lambda: "ghp_" + text(ALNUM, 36),
        lambda: text("0123456789abcdef", 32),
        lambda: "sk-proj-" + text(ALNUM + "-_", 48),
        lambda: base64.b64encode(rng.randbytes(30)).decode(),
    ]
    return [shapes[n % len(shapes)]() for n in range(count)]


def source() -> Iterator[bytes]:
    files = list(itertools.chain.from_iterable(source_trees().values()))
    random.Random(1).shuffle(files)
    return (path.read_bytes() for path in files)


def cargo(*args: str) -> bytes:
    """All that a fresh cargo command prints about this workspace."""
    with tempfile.TemporaryDirectory() as target:
        env = {**os.environ, "CARGO_TARGET_DIR": target}
        command = ["cargo", *args, "--locked"]
        return subprocess.check_output(command, cwd=ROOT, env=env, stderr=subprocess.STDOUT)


def build_log() -> Iterator[bytes]:
    yield cargo("check", "-vv", "--workspace", "--all-targets")
    for log in ("/var/log/dpkg.log", "/var/log/apt/term.log"):
        if os.access(log, os.R_OK):
            yield Path(log).read_bytes()


def json() -> Iterator[bytes]:
    yield cargo("metadata", "--quiet", "--format-version=1")
    for path in sorted((CARGO_HOME / "registry" / "index").glob("*/.cache/**/*")):
        if path.is_file():
            records = path.read_bytes().split(b"\0")
            yield b"".join(record + b"\n" for record in records if record.startswith(b"{"))


def coloured() -> Iterator[bytes]:
    command = [
        "grep",
        "--color=always",
        "-a",
        "-n",
        "-C2",
        "-E",
        r"\b(return|struct|fn|def|const)\b",
    ]
    yield subprocess.run([*command, real("source")], stdout=subprocess.PIPE, check=True).stdout


REAL = {"source": source, "build log": build_log, "JSON": json, "coloured": coloured}


def cached(name: str, parts: Callable[[], Iterator[bytes]], size: int) -> Path:
    """A file of `size` bytes of `parts`, repeated if there are too few."""
    path = WORK / f"{name.replace(' ', '-')}.txt"
    if not path.exists():
        data = bytearray()
        for part in itertools.cycle(parts()):
            data += part
            if len(data) >= size:
                break
        WORK.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data[:size])
    return path


def real(name: str) -> Path:
    """Real text, with one of the first ten values on a line of its own every 64 kB or so."""

    def planted() -> Iterator[bytes]:
        secrets, since = itertools.cycle(values(10)), 0
        for part in REAL[name]():
            for line in part.splitlines(keepends=True):
                since += len(line)
                if since > 64_000 and line.endswith(b"\n"):
                    line += f"using {next(secrets)}\n".encode()
                    since = 0
                yield line

    return cached(name, planted, SIZE)


def hostile() -> dict[str, Path]:
    """Near misses, and text that is nothing but secrets."""
    known, rng = values(1000), random.Random(2)

    def token(length: int) -> str:
        return "".join(rng.choices(ALNUM, k=length))

    kinds: dict[str, Callable[[str], str]] = {
        "values, last byte wrong": lambda value: value[:-1] + "~\n",
        "values cut to 19 bytes": lambda value: value[:19] + " ",
        "short tokens": lambda _: f"ghp_{token(12)} sk-{token(9)} AKIA{token(9)} eyJ{token(20)} ",
        "harmless assignments": lambda _: 'api_key = load_key() token: None "password": "" ',
        "keywords back to back": lambda _: "key=" * 8 + " pw:a;token ",
        "unclosed tags": lambda _: "<memory-context> and <memory-contex ",
        "known values": lambda value: value + "\n",
        "unknown tokens": lambda _: f"ghp_{token(36)}\n",
        "secret assignments": lambda _: f"DB_PASSWORD={token(20)}\n",
    }

    def build(name: str) -> Path:
        return cached(name, lambda: (kinds[name](value).encode() for value in known), SIZE // 2)

    return {name: build(name) for name in kinds}


def home() -> Path:
    """A home with the profiles `v10`, `v50`, `v1000` and `v10000`, and each one's raw values.

    `v1001` has a 6-byte password too.
    """
    root = WORK / "home"
    for count in (10, 50, 1000, 1001, 10_000):
        folder = root / "profiles" / f"v{count}"
        folder.mkdir(parents=True, exist_ok=True)
        known = [*values(1000), "fakepw"] if count == 1001 else values(count)
        lines = (f"SERVICE_{n}_TOKEN={value}\n" for n, value in enumerate(known))
        (folder / ".env").write_text("".join(lines))
        (folder / "values.txt").write_text("\n".join(known) + "\n")
    return root


if __name__ == "__main__":
    home()
    hostile()
    for kind in REAL:
        real(kind)
