"""Times a gateway on PostgreSQL beside one on files. `benches/run` starts it, and the database."""

import hashlib
import json
import os
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import corpus
from gateway import (
    KEYFOLD,
    SECRETS,
    WORK,
    Gateway,
    gateway,
    in_turn,
    load,
    peak_megabytes,
    reads,
    request,
)
from timing import seconds, table

MANY = 100_000


def sql(text: str, database: str = "postgres") -> str:
    return subprocess.check_output(["psql", "-XAtc", text, database], text=True).strip()


@contextmanager
def using(database: str) -> Iterator[None]:
    url = "postgres://{PGUSER}:{PGPASSWORD}@127.0.0.1:{PGPORT}/".format_map(os.environ)
    os.environ["KEYFOLD_DATABASE_URL"] = url + database
    yield
    del os.environ["KEYFOLD_DATABASE_URL"]


def migrated(profiles: int) -> tuple[Path, list[str], float]:
    """A home that is also in the database of its name, its tokens, and the seconds that took."""
    home, values, tokens = WORK / f"home{profiles}", corpus.values(SECRETS), []
    (home / "state/tokens").mkdir(parents=True)
    for n in range(profiles):
        folder, own = home / f"profiles/p{n}", f"{n:032x}"
        folder.mkdir(parents=True)
        (folder / ".env").write_text("".join(f"S{i}_TOKEN={v}{n}\n" for i, v in enumerate(values)))
        (folder / "id.json").write_text(json.dumps({"version": 1, "id": own}))
        tokens.append(f"kfgt_{n:064x}")
        digest = hashlib.sha256(tokens[-1].encode()).hexdigest()
        record = {
            "version": 1,
            "id": digest[:16],
            "role": "service",
            "profile": f"p{n}",
            "profile_id": own,
            "created_at": 0,
        }
        (home / f"state/tokens/{digest}.json").write_text(json.dumps(record))
    sql(f"create database {home.name}")
    with using(home.name):
        start = time.perf_counter()
        subprocess.run(
            [KEYFOLD, "--home", home, "store", "migrate", "--json"],
            check=True,
            stdout=subprocess.PIPE,
        )
        return home, tokens, time.perf_counter() - start


@contextmanager
def node(home: Path, settings: str = "") -> Iterator[Gateway]:
    own = WORK / "node"
    own.mkdir(exist_ok=True)
    shutil.copy(home / "master.key", own)
    (own / "keyfold.toml").write_text(settings)
    with using(home.name), gateway(own) as running:
        yield running


def transactions(database: str) -> int:
    # A connection reports its counts once it has been idle for ten seconds.
    time.sleep(11)
    return int(sql(f"select xact_commit from pg_stat_database where datname = '{database}'"))


def warm() -> None:
    home, tokens, _ = migrated(10)
    with gateway(home) as files, node(home) as shared:
        rates = in_turn((files.address, reads(tokens)), (shared.address, reads(tokens)))
        before, start = transactions(home.name), time.perf_counter()
        for _ in range(5):
            load(shared.address, reads(tokens))
        each = (transactions(home.name) - before) / (time.perf_counter() - start)
    os.sync()
    run = [str(KEYFOLD), "--home", str(home), "run", "-p", "p1", "true"]
    times = seconds([run], 50)
    with using(home.name):
        times += seconds([run], 50)
    rows = zip(["files", "PostgreSQL"], rates, ["", f"{each:.1f}"], times, strict=True)
    table(
        ["warm secret reads", "a second", "share", "transactions a second", "`run -- true`, ms"],
        [
            [name, f"{one.rate:,.0f}", f"{one.rate / rates[0].rate:.0%}", asks, f"{ms * 1000:.1f}"]
            for name, one, asks, ms in rows
        ],
    )


def cold(address: str, tokens: list[str]) -> list[float]:
    times = []
    with closing(HTTPConnection(address)) as connection:
        for token in tokens:
            start = time.perf_counter()
            connection.request(
                "GET", "/v1/secrets/S1_TOKEN", headers={"Authorization": f"Bearer {token}"}
            )
            assert b"value" in connection.getresponse().read()
            times.append((time.perf_counter() - start) * 1000)
    return times


def many() -> None:
    home, tokens, took = migrated(MANY)
    size = int(
        sql(
            "select pg_database_size(current_database()) - pg_database_size('template1')", home.name
        )
    )
    print(f"{MANY:,} profiles: {size / MANY:,.0f} bytes each, and {took:.0f} s to migrate.\n")
    random.Random(1).shuffle(tokens)
    rows = []
    for kept in 1024, 16_384:
        with node(home, f"[gateway]\ncache_profiles = {kept}") as running:
            times = cold(running.address, tokens)
            rate = load(
                running.address, [request(one, "GET /v1/secrets/S1_TOKEN") for one in tokens]
            ).rate
            p99, peak = statistics.quantiles(times, n=100)[98], peak_megabytes(running.pid)
            rows.append(
                [
                    f"{kept:,}",
                    f"{statistics.median(times):.2f}",
                    f"{p99:.2f}",
                    f"{rate:,.0f}",
                    f"{peak:.0f}",
                ]
            )
    table(
        [
            "`cache_profiles`",
            "a cold profile, median ms",
            "p99 ms",
            "cold loads a second",
            "peak MB",
        ],
        rows,
    )


if __name__ == "__main__":
    shutil.rmtree(WORK, ignore_errors=True)
    warm()
    many()
    shutil.rmtree(WORK)
