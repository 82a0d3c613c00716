"""A loopback proxy in front of a test's PostgreSQL, which can stop forwarding and leave its sockets open."""

import socket
import threading
from contextlib import suppress

from sqlalchemy import make_url


class FreezingProxy:
    def __init__(self, database_url):
        address = make_url(database_url)
        self._upstream = f"{address.query['host']}/.s.PGSQL.5432"
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.frozen = False
        self.url = f"postgresql://lab@127.0.0.1:{self._listener.getsockname()[1]}/{address.database}"
        threading.Thread(target=self._accept, daemon=True).start()

    def freeze(self):
        self.frozen = True

    def restart(self):
        """What it held back is never delivered."""
        while self._sockets:
            _shut(self._sockets.pop())
        self.frozen = False

    def close(self):
        _shut(self._listener)
        self.restart()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
                server.connect(self._upstream)
                self._sockets += [client, server]
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._forward, args=ends, daemon=True).start()

    def _forward(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                if self.frozen:
                    return
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)


def _shut(one):
    with suppress(OSError), one:
        one.shutdown(socket.SHUT_RDWR)
