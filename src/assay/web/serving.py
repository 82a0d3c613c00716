"""Starting the server, in the foreground or beside a command."""

import errno
import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import uvicorn

from assay.config import STATE_FOLDER, Project
from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.views import addresses
from assay.web.app import make_app
from assay.web.guard import Guard, is_loopback

_PORTS_TRIED = 20


@dataclass(frozen=True)
class Served:
    url: str
    token: str
    ended: threading.Event

    @property
    def sign_in_url(self) -> str:
        return f"{self.url}/?token={self.token}"

    def wait(self) -> None:
        """Until Ctrl-C, which is the usual way to end a server and so no error."""
        with suppress(KeyboardInterrupt):
            while not self.ended.wait(1):
                pass


@contextmanager
def serving(lab: Lab, host: str = "127.0.0.1", port: int | None = None, *, prod: bool = False) -> Iterator[Served]:
    """With no port: the usual one, or the next that is free."""
    token = _token(lab.project)
    with _listen(host, port) as listener:
        name = socket.gethostname() if host in {"0.0.0.0", "::"} else f"[{host}]" if ":" in host else host
        url = f"http://{name}:{listener.getsockname()[1]}"
        app = make_app(lab, Guard(token, exposed=not is_loopback(host)), prod=prod)
        settings = uvicorn.Config(app, log_level="warning", proxy_headers=False)
        server = uvicorn.Server(settings)
        ended = threading.Event()

        def run() -> None:
            try:
                server.run([listener])
            finally:
                ended.set()

        thread = threading.Thread(target=run, name="assay-ui", daemon=True)
        thread.start()
        try:
            with addresses.announced(lab, url):
                yield Served(url, token, ended)
        finally:
            server.should_exit = True  # It waits for a fork that is being fired, since that is paid for.
            thread.join()


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in range(addresses.PORT, addresses.PORT + _PORTS_TRIED) if port is None else [port]:
        try:
            return socket.create_server((host, candidate), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise UsageError(f"Cannot listen on {host}, port {candidate}: {error.strerror}.") from error
    raise UsageError(f"Port {candidate} is in use. Choose another with --port.")


def _token(project: Project) -> str:
    """It is kept in a file, so that a browser signs in only once. Deleting the file makes a new one."""
    path = project.root / STATE_FOLDER / "ui-token"
    path.parent.mkdir(exist_ok=True)
    with suppress(FileNotFoundError):
        if token := path.read_text(encoding="ascii").strip():
            return token
    token = secrets.token_hex(24)
    with open(path, "w", encoding="ascii", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(token)
    return token
