"""A loopback relay that keeps every request and reply that passes through it."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

ONE_HOP = ("host", "connection", "content-length", "transfer-encoding", "accept-encoding", "date", "server")


@dataclass
class Passage:
    request: tuple[str, str, bytes]
    """The method, the path and the body."""
    asked_with: dict
    status: int
    headers: dict
    content: bytes


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        body, headers = self.rfile.read(int(self.headers.get("content-length", 0))), _lasting(self.headers)
        reply = requests.request(self.command, self.server.target + self.path, data=body, headers=headers)
        request, kept = (self.command, self.path, body), _lasting(reply.headers)
        self.server.seen.append(Passage(request, headers, reply.status_code, kept, reply.content))
        self.send_response(reply.status_code)
        for name, value in kept.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.content)

    do_GET = do_POST = relay

    def log_message(self, *_):
        pass


def _lasting(headers):
    return {name.lower(): value for name, value in headers.items() if name.lower() not in ONE_HOP}


@contextmanager
def tapped(target):
    """Yields the relay's address, and the list that it adds to."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Relay) as server:
        server.target, server.seen = target, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", server.seen
        finally:
            server.shutdown()
