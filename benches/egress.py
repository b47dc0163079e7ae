"""Times the egress proxy beside nginx and mitmproxy. `benches/run` starts it."""

import base64
import json
import os
import shutil
import socket
import ssl
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPSConnection
from multiprocessing import Process
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import corpus
from timing import Command, table

WORK = corpus.WORK / "egress"
KEYFOLD = corpus.ROOT / "target" / "release" / "keyfold"
ROUNDS, LOAD_SECONDS, EVENTS, GIGABYTE = 5, 3, 1000, 1 << 30
KEY = "sk-proj-" + "fake0key" * 8
UPSTREAM, EVENT_PORT, NGINX, NGINX_TLS, MITM_REVERSE, MITM, GATEWAY = range(9000, 9007)
# Each proxy has the second core to itself. The client and the server share the first.
PROXY_CORE, OTHER_CORE = ["taskset", "-c", "1"], ["taskset", "-c", "0"]
BODY = json.dumps({"messages": [{"role": "user", "content": "some words " * 90}]})


class Way(NamedTuple):
    """How a client reaches the server through one proxy."""

    pid: int
    url: str
    path: str
    key: str
    tunnel: str | None = None


def nginx(name: str, http: str) -> Command:
    (WORK / f"{name}.conf").write_text(f"""
        daemon off; master_process off; pid {name}.pid; error_log stderr; events {{}}
        http {{
            access_log off; keepalive_requests 100000000; client_max_body_size 0;
            client_body_temp_path {WORK}/tmp; proxy_temp_path {WORK}/tmp;
            ssl_certificate {WORK}/cert.pem; ssl_certificate_key {WORK}/key.pem;
            ssl_protocols TLSv1.3; {http}
        }}""")
    return ["nginx", "-e", "stderr", "-p", WORK, "-c", WORK / f"{name}.conf"]


@contextmanager
def running(command: Command, port: int) -> Iterator[int]:
    with (
        (WORK / f"{port}.log").open("w") as log,
        subprocess.Popen(command, cwd=WORK, stdout=log, stderr=log) as child,
    ):
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                if child.poll() is not None:
                    sys.exit(f"failed: {command}; see {log.name}")
                time.sleep(0.05)
            yield child.pid
        finally:
            child.terminate()


@contextmanager
def keyfold_run() -> Iterator[tuple[Way, str]]:
    """A command that only waits, with its way to the server and its bundle."""
    script = 'echo "$HTTPS_PROXY $OPENAI_API_KEY $SSL_CERT_FILE"; exec sleep 9999'
    run: Command = [*PROXY_CORE, KEYFOLD, "run", "-p", "p", "--raw", "-c", script]
    with subprocess.Popen(run, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout
            proxy, key, bundle = child.stdout.readline().split()
            yield Way(child.pid, f"https://127.0.0.1:{UPSTREAM}", "/v1/chat", key, proxy), bundle
        finally:
            child.terminate()


def prepare() -> str:
    """The certificates, and a profile with a pool of two keys and 20 other secrets."""
    shutil.rmtree(WORK, ignore_errors=True)
    profile = WORK / "home/profiles/p"
    profile.mkdir(parents=True)
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    script = f"""{new} -subj /CN=ca -keyout ca.key -out ca.pem &&
        {new} -subj /CN=up -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \\
        -addext subjectAltName=IP:127.0.0.1,DNS:up -addext basicConstraints=CA:FALSE"""
    subprocess.run(script, shell=True, cwd=WORK, check=True, capture_output=True)
    others = "".join(f"S{i}_TOKEN={value}\n" for i, value in enumerate(corpus.values(20)))
    (profile / ".env").write_text(f"OPENAI_API_KEY={KEY}\nSPARE={KEY}2\n{others}")
    (profile / "profile.toml").write_text(f"""
        pools.openai = {{ base_url = "https://127.0.0.1:{UPSTREAM}/v1", sources = ["env:SPARE"] }}
        egress.allow_private = true
        egress.hosts.OPENAI_API_KEY = ["127.0.0.1:{UPSTREAM}", "127.0.0.1:{EVENT_PORT}"]""")
    os.environ.update(KEYFOLD_HOME=str(WORK / "home"), SSL_CERT_FILE=str(WORK / "ca.pem"))
    create: Command = [KEYFOLD, "token", "create", "-p", "p", "--role", "agent"]
    return subprocess.check_output(create, text=True).strip()


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def load(way: Way) -> tuple[float, float]:
    """Requests a second, and the proxy's microseconds of processor for each."""
    head = f"Host: {urlsplit(way.url).netloc}\r\nAuthorization: Bearer {way.key}\r\n"
    whole = f"POST {way.path} HTTP/1.1\r\n{head}Content-Length: {len(BODY)}\r\n\r\n{BODY}\0"
    (WORK / "requests").write_text(whole)
    wrk: Command = ["wrk", "-t1", "-c32", f"-d{LOAD_SECONDS}s", "--timeout", "10"]
    if way.tunnel:
        # wrk knows no proxy, so this makes each of its connections with CONNECT.
        proxy = urlsplit(way.tunnel)
        line = f"http 127.0.0.1 {proxy.port} {proxy.username or ''} {proxy.password or ''}"
        (WORK / "chain").write_text(f"strict_chain\n[ProxyList]\n{line}\n")
        wrk = ["proxychains4", "-q", "-f", WORK / "chain", *wrk]
    before, script = cpu_seconds(way.pid), corpus.ROOT / "benches/wrk.lua"
    said = subprocess.check_output([*OTHER_CORE, *wrk, "-s", script, way.url, WORK / "requests"])
    rate, _, errors = map(float, said.splitlines()[-1].split())
    if errors or not rate:
        sys.exit(f"{way.url}: {said.decode()}")
    return rate, (cpu_seconds(way.pid) - before) * 1e6 / (rate * LOAD_SECONDS)


def compare(title: str, ways: dict[str, Way]) -> None:
    rounds = [[load(way) for way in ways.values()] for _ in range(ROUNDS)]
    medians = [
        [statistics.median(one[at][part] for one in rounds) for part in (0, 1)]
        for at in range(len(ways))
    ]
    table(
        [title, "requests a second", "keyfold's, against that", "µs of processor each"],
        (
            [name, f"{rate:,.0f}", f"{medians[0][0] / rate:.2f}x", f"{cost:.0f}"]
            for name, (rate, cost) in zip(ways, medians, strict=True)
        ),
    )


def send_events() -> None:
    """Each event holds the time at which it was written."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(WORK / "cert.pem", WORK / "key.pem")
    with tls.wrap_socket(socket.create_server(("127.0.0.1", EVENT_PORT)), True) as listener:
        while True:
            with listener.accept()[0] as client:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                client.recv(65536)
                client.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
                for _ in range(EVENTS):
                    time.sleep(0.003)
                    event = b"data: %d\n\n" % time.monotonic_ns()
                    client.sendall(b"%x\r\n%s\r\n" % (len(event), event))
                client.sendall(b"0\r\n\r\n")


def event_delays(way: Way | None, bundle: str) -> tuple[float, float]:
    """The median and the 99th percentile, in ms."""
    proxy = urlsplit(way.tunnel or "") if way else None
    tls = ssl.create_default_context(cafile=bundle)
    connection = HTTPSConnection("127.0.0.1", proxy.port if proxy else EVENT_PORT, context=tls)
    if proxy:
        password = base64.b64encode(f"x:{proxy.password}".encode()).decode()
        connection.set_tunnel("127.0.0.1", EVENT_PORT, {"Proxy-Authorization": f"Basic {password}"})
    connection.request("GET", "/", headers={"Authorization": f"Bearer {way.key if way else KEY}"})
    lines = connection.getresponse()
    delays = sorted((time.monotonic_ns() - int(one[6:])) / 1e6 for one in lines if one.strip())
    assert len(delays) == EVENTS
    return delays[EVENTS // 2], delays[EVENTS * 99 // 100]


def events() -> None:
    server = Process(target=send_events, daemon=True)
    server.start()
    with keyfold_run() as (way, bundle):
        time.sleep(0.5)
        direct, through = event_delays(None, bundle), event_delays(way, bundle)
    server.terminate()
    added = (through[0] - direct[0], through[1] - direct[1])
    rows = {"direct": direct, "through keyfold": through, "added": added}
    table(
        ["an event's delivery", "median ms", "p99 ms"],
        ([name, f"{median:.2f}", f"{p99:.2f}"] for name, (median, p99) in rows.items()),
    )


def large(size: int, is_upload: bool) -> list[str]:
    """MB a second, and keyfold's peak memory."""
    with (WORK / "large").open("wb") as file:
        block = base64.encodebytes(os.urandom(800_000))[: 1 << 20]
        file.writelines(block for _ in range(size >> 20))
    with keyfold_run() as (way, bundle):
        what: Command = ["-T", WORK / "large", f"{way.url}/up"]
        curl: Command = ["curl", "-fsS", "--http1.1", "-x", way.tunnel or "", "--cacert", bundle]
        curl = [*curl, "-o", "/dev/null", "-H", f"Authorization: Bearer {way.key}"]
        start = time.perf_counter()
        subprocess.run(
            [*OTHER_CORE, *curl, *(what if is_upload else [f"{way.url}/large"])], check=True
        )
        rate = size / 1e6 / (time.perf_counter() - start)
        status = Path(f"/proc/{way.pid}/status").read_text()
    for name in ["large", "up"]:
        (WORK / name).unlink(missing_ok=True)
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    return [f"{size >> 20} MiB {'up' if is_upload else 'down'}", f"{rate:.0f}", f"{peak:.1f}"]


def main() -> None:
    token = prepare()
    server = f"""map_hash_bucket_size 256; server {{ listen 127.0.0.1:{UPSTREAM} ssl; root {WORK};
        if ($http_authorization != "Bearer {KEY}") {{ return 401; }}
        location /v1 {{ default_type application/json; return 200 '{BODY}'; }}
        location /up {{ dav_methods PUT; }} }}"""
    injector = f"""upstream up {{ server 127.0.0.1:{UPSTREAM}; keepalive 64;
            keepalive_requests 100000000; }}
        server {{ listen 127.0.0.1:{NGINX}; listen 127.0.0.1:{NGINX_TLS} ssl; location / {{
            proxy_pass https://up; proxy_http_version 1.1; proxy_set_header Connection "";
            proxy_ssl_protocols TLSv1.3; proxy_ssl_verify on;
            proxy_ssl_trusted_certificate {WORK}/ca.pem;
            proxy_set_header Authorization "Bearer {KEY}"; }} }}"""
    mitm: Command = [
        *("mitmdump", "-q", "--listen-host", "127.0.0.1", "--set", f"confdir={WORK}"),
        *("--set", f"ssl_verify_upstream_trusted_ca={WORK}/ca.pem"),
        *("--modify-headers", f"|~q|Authorization|Bearer {KEY}"),
        *("--mode", f"reverse:https://127.0.0.1:{UPSTREAM}@{MITM_REVERSE}"),
        *("--mode", f"regular@{MITM}"),
    ]
    serve: Command = [KEYFOLD, "serve", "--listen", f"127.0.0.1:{GATEWAY}"]
    with ExitStack() as stack:
        stack.enter_context(running([*OTHER_CORE, *nginx("server", server)], UPSTREAM))
        peer, python, gateway = (
            stack.enter_context(running([*PROXY_CORE, *command], port))
            for command, port in [(nginx("peer", injector), NGINX), (mitm, MITM), (serve, GATEWAY)]
        )
        own, _ = stack.enter_context(keyfold_run())
        plain, path = "http://127.0.0.1:{}".format, own.path
        intercepted = {
            "`keyfold run`": own,
            "nginx": Way(peer, f"https://127.0.0.1:{NGINX_TLS}", path, "x"),
            "mitmproxy": Way(python, own.url, path, "x", plain(MITM)),
        }
        routed = {
            "the gateway": Way(gateway, plain(GATEWAY), "/v1/proxy/openai/chat", token),
            "nginx": Way(peer, plain(NGINX), path, "x"),
            "mitmproxy": Way(python, plain(MITM_REVERSE), path, "x"),
        }
        compare("TLS on both sides", intercepted)
        compare("by a base URL", routed)
        events()
        sizes = [(size, up) for up in (False, True) for size in (GIGABYTE >> 4, GIGABYTE)]
        table(["one body", "MB/s", "keyfold's peak MiB"], [large(*one) for one in sizes])


if __name__ == "__main__":
    main()
