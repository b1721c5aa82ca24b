import email.utils
import http.server
import re
import socket
import struct
import threading

import pytest

from tests.corpus.read.writing import no_pauses


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        site, path = self.server, self.path.split("?")[0]
        site.requests.append(self.path)
        if f"{path}/" in site.files:
            return self._answer(301, {"Location": f"{path}/"})
        body = site.files.get(self.path, site.files.get(path))
        if body is None:
            return self._answer(404, {})
        wanted = site.ranges and re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        start, stop = (
            (int(wanted[1]), min(int(wanted[2]) + 1, len(body))) if wanted else (0, len(body))
        )
        headers = {"Content-Type": "text/html" if path.endswith("/") else site.content_type}
        if site.modified:
            headers["Last-Modified"] = email.utils.formatdate(site.modified, usegmt=True)
        if wanted and start >= len(body):
            return self._answer(416, headers | {"Content-Range": f"bytes */{len(body)}"})
        if wanted:
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(body)}"
        match site.fault(path, start, stop):
            case None:
                self._answer(206 if wanted else 200, headers, body[start:stop])
            case ("cut", size):
                self._answer(206 if wanted else 200, headers, body[start:stop], size)
            case "reset":
                self.connection.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )
                self.connection.close()
            case status:
                self._answer(status, {})

    def _answer(self, status, headers, body=b"", sent=None):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.server.sent += len(body[:sent])
        self.wfile.write(body[:sent])

    def log_message(self, *args):
        pass


@pytest.fixture
def site(monkeypatch):
    """A loopback server. `fault(path, start, stop)` gives a status, "reset" or ("cut", bytes)."""
    no_pauses(monkeypatch)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.modified, server.ranges = {}, 1.7e9, True
        server.requests, server.sent = [], 0
        server.content_type = "application/octet-stream"
        server.fault = server.handle_error = lambda *request: None
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.daemon_threads = False
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()
