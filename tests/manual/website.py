"""Stands in for the sites that the manual names. See `website` in setup.sh."""

import ssl
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class Handler(SimpleHTTPRequestHandler):
    def log_request(self, *_: object) -> None:
        print(self.path, self.headers["Authorization"], flush=True)


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("../www.pem", "../www.key")
server = ThreadingHTTPServer(("127.0.0.1", 8443), Handler)
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
