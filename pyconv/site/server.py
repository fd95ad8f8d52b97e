"""Serves the site's content on loopback, and nothing else."""

import contextlib
import errno
import mimetypes
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pyconv.site.content import Content, read_item
from pyconv.site.downloads import SiteError

DEFAULT_PORT = 8000
LOOPBACK = "127.0.0.1"

# The module's own table, since the system's may give scripts a type that browsers refuse.
_TYPES = mimetypes.MimeTypes()


class SiteServer(ThreadingHTTPServer):
    """A server bound to `port`; with None, to the default port or else any free one."""

    request_queue_size = 64

    def __init__(self, content: Content, port: int | None = None) -> None:
        if port is not None and not 0 <= port <= 65535:
            raise SiteError(f"--port {port} must be from 0 to 65535")
        self.content = content
        try:
            super().__init__((LOOPBACK, DEFAULT_PORT if port is None else port), _Handler)
        except OSError as error:
            if port is not None or error.errno != errno.EADDRINUSE:
                raise SiteError(f"cannot listen on --port {port}: {error.strerror}") from error
            super().__init__((LOOPBACK, 0), _Handler)
        self.url = f"http://{LOOPBACK}:{self.server_port}/"


@contextlib.contextmanager
def serve_in_background(content: Content) -> Iterator[str]:
    """Serve content on a free port from another thread, and yield its URL."""
    with SiteServer(content, port=0) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.url
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: SiteServer

    def do_GET(self) -> None:
        # Another site can point a name of its own at loopback, and would then read the models.
        host = self.headers.get("Host", "").partition(":")[0]
        if host not in (LOOPBACK, "localhost"):
            self.send_error(HTTPStatus.FORBIDDEN, f"Open {self.server.url} instead")
            return
        path = unquote(urlsplit(self.path).path)
        name = (f"{path}index.html" if path.endswith("/") else path).removeprefix("/")
        item = self.server.content.get(name)
        if item is None or (name.startswith("models/") and _was_relinked(item)):
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        try:
            body = read_item(item)
        except OSError:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", _TYPES.guess_type(name)[0] or "application/octet-stream")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-cache")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Keep the terminal quiet."""


def _was_relinked(item: bytes | Path) -> bool:
    """Whether a path that was resolved when it was listed now leads somewhere else."""
    return isinstance(item, Path) and item.resolve() != item
