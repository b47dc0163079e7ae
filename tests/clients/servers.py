"""A model provider, a git host, a WebSocket and a gRPC service, over TLS on loopback."""

import base64
import gzip
import json
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from websockets.sync.server import serve

KEY = "sk-proj-fake0Real1Key2Of3The4Tests5abcdefGHIJKL"
POOLED = "sk-proj-fake0Good1Key2Of3The4Tests5abcdefGHIJKL"
SPENT = "sk-proj-fake0Spent1Key2Of3The4Tests5abcdefGHIJK"


def make_certificates(folder):
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    script = f"""set -e
        {new} -subj /CN=test-ca -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign
        {new} -subj /CN=localhost -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \\
            -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"""
    subprocess.run(["sh", "-c", script], cwd=folder, check=True, capture_output=True)


def context(folder):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return tls


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def say(self, status, body, headers=()):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while piece := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += piece
        return body

    def do_GET(self):
        body, given = self.read_body(), self.headers["Authorization"] or ""
        if given.startswith("Basic "):
            given = base64.b64decode(given[6:]).decode()
        if self.path == "/open":
            self.say(200, b"open")
        elif given.endswith(SPENT):
            self.say(429, b'{"error": {"code": "insufficient_quota"}}')
        elif not given.endswith((KEY, POOLED)):
            self.say(401, b"", [("WWW-Authenticate", "Basic realm=test")])
        elif self.path.startswith("/git/"):
            self.git(body)
        elif self.path == "/v1/chat/completions":
            self.chat()
        else:
            time.sleep(float(self.headers["X-Wait"] or 0))
            said = json.dumps({"given": given, "bytes": len(body)}).encode()
            self.say(200, gzip.compress(said), [("Content-Encoding", "gzip"), ("X-Given", given)])

    do_POST = do_PUT = do_GET

    def git(self, body):
        path, _, query = self.path.partition("?")
        env = {
            "GIT_PROJECT_ROOT": self.server.folder,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "test",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
        }
        out = subprocess.check_output(["/usr/bin/git", "http-backend"], input=body, env=env)
        head, _, rest = out.partition(b"\r\n\r\n")
        self.say(200, rest, [line.split(": ", 1) for line in head.decode().split("\r\n")])

    def chat(self):
        """Each event after the first waits until the client says that it has the one before."""
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n")
        self.wfile.write(b"Transfer-Encoding: chunked\r\n\r\n")
        seen = self.server.folder / "seen"
        for word in ["one", "two", POOLED]:
            choice = {"index": 0, "delta": {"content": word}}
            event = f"data: {json.dumps({'id': 'c', 'choices': [choice]})}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
            deadline = time.monotonic() + 20
            while not seen.exists():
                assert time.monotonic() < deadline, "an event was held back"
                time.sleep(0.01)
            seen.unlink()
        self.wfile.write(b"e\r\ndata: [DONE]\n\n\r\n0\r\n\r\n")


def https(folder):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.folder = folder
    server.socket = context(folder).wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"localhost:{server.server_port}"


def http2(folder):
    """nginx, which refuses uploads unread, and ends each connection after 20 requests."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; keepalive_requests 20; client_max_body_size 0;
            ssl_certificate cert.pem; ssl_certificate_key key.pem;
            server {{ listen 127.0.0.1:{port} ssl http2;
                location /full {{ return 429; }} location / {{ return 200; }} }} }}""")
    server = subprocess.Popen(["nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"])
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                break
    return server, f"localhost:{port}"


def websocket(folder):
    def echo(client):
        given = client.request.headers["Authorization"]
        for message in client:
            client.send(f"{message} {given == f'Bearer {KEY}'} {given}")

    server = serve(echo, "127.0.0.1", 0, ssl=context(folder), max_size=None)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"localhost:{server.socket.getsockname()[1]}"


def rpc(folder):
    def chat(requests, call):
        given = dict(call.invocation_metadata())["authorization"]
        for request in requests:
            yield request + f" {given == f'Bearer {KEY}'} {given}".encode()
        call.set_trailing_metadata([("given", given)])
        call.abort(grpc.StatusCode.NOT_FOUND, "no more")

    methods = {"Chat": grpc.stream_stream_rpc_method_handler(chat)}
    handlers = [grpc.method_handlers_generic_handler("test", methods)]
    server = grpc.server(ThreadPoolExecutor(2), handlers)
    pair = [(folder / name).read_bytes() for name in ["key.pem", "cert.pem"]]
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([tuple(pair)]))
    server.start()
    return server, f"localhost:{port}"
