"""The loopback server between the desktop and one load of the harness page.

The page fetches a job and posts its result, so any browser that opens a URL can be driven. It also
holds one request open for as long as it lives; that connection closes when the page crashes.
"""

import contextlib
import queue
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

POLL_SECONDS = 20


class HarnessServer(ThreadingHTTPServer):
    """Serves `files` (path to bytes) and `folders` (first path segment to folder).

    Put a job's bytes in `jobs`; `replies` then yields ("result" or "failure", bytes).
    """

    request_queue_size = 64

    def __init__(self, files, folders, isolated):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = files
        self.folders = folders
        self.isolated = isolated
        self.jobs = queue.Queue()
        self.replies = queue.Queue()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class Handler(SimpleHTTPRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        path = urlsplit(self.path).path
        _, first, *rest = path.split("/")
        if path == "/job":
            self.send_job()
        elif path == "/alive":
            self.watch_page()
        elif path in self.server.files:
            self.send_bytes(self.server.files[path], self.guess_type(path))
        elif first in self.server.folders:
            self.directory = str(self.server.folders[first])
            self.path = "/" + "/".join(rest)
            super().do_GET()
        else:
            self.send_error(404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path in ("/result", "/failure"):
            self.server.replies.put((self.path.removeprefix("/"), body))
        self.send_bytes(b"")

    def send_job(self):
        try:
            self.send_bytes(self.server.jobs.get(timeout=POLL_SECONDS))
        except queue.Empty:
            self.send_bytes(b"")

    def watch_page(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b"\n")  # Firefox resolves a fetch only once some of the body has come.
        with contextlib.suppress(ConnectionError):
            self.rfile.read(1)
        self.server.replies.put(("failure", b"the page crashed or was closed"))

    def send_bytes(self, body, content_type="application/octet-stream"):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def end_headers(self):
        self.send_header("Cache-Control", "no-store")
        if self.server.isolated:
            self.send_header("Cross-Origin-Opener-Policy", "same-origin")
            self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()

    def log_message(self, *args):
        """Keep requests out of the tests' output."""
