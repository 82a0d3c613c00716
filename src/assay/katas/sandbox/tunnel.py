"""The tunnel's inner end. It runs in the sandbox as `python3 tunnel.py PORT COMMAND...`, on the standard library alone.

Connections to PORT and the command's output leave as frames on stdout, and answers come back on
stdin. That needs no network and no shared socket, so it works where containers live in a virtual
machine. A frame is a channel, a length and that many bytes; an empty one closes its channel.
"""

import itertools
import os
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

HEADER = struct.Struct("!II")
STDOUT = 0
LARGEST_FRAME = 2**16

_LAST_OUTPUT_SECONDS = 1

_writing = threading.Lock()
_connections: dict[int, socket.socket] = {}


def _forward(channel: int, read: Callable[[int], bytes]) -> None:
    while True:
        try:
            chunk = read(LARGEST_FRAME)
        except OSError:
            chunk = b""
        with _writing:
            sys.stdout.buffer.write(HEADER.pack(channel, len(chunk)) + chunk)
            sys.stdout.buffer.flush()
        if not chunk:
            return


def _accept(listener: socket.socket) -> None:
    for channel in itertools.count(STDOUT + 1):
        _connections[channel], _ = listener.accept()
        _in_background(_forward, channel, _connections[channel].recv)


def _deliver() -> None:
    while len(header := sys.stdin.buffer.read(HEADER.size)) == HEADER.size:
        channel, length = HEADER.unpack(header)
        chunk = sys.stdin.buffer.read(length)
        with suppress(OSError, KeyError):
            if chunk:
                _connections[channel].sendall(chunk)
            else:
                _connections.pop(channel).shutdown(socket.SHUT_RDWR)
    os._exit(1)  # Whoever started the sandbox is gone.


def _in_background(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _main(port: str, *command: str) -> None:
    _in_background(_accept, socket.create_server(("127.0.0.1", int(port))))
    _in_background(_deliver)
    # Through a shell, so that a missing program is reported in the usual way.
    shell = ["/bin/sh", "-c", 'exec "$@"', "sh", *command]
    child = subprocess.Popen(shell, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, bufsize=0)
    assert child.stdout
    output = _in_background(_forward, STDOUT, child.stdout.read)
    code = child.wait()
    output.join(_LAST_OUTPUT_SECONDS)
    with _writing:
        os._exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    _main(*sys.argv[1:])
