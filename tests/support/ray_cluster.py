"""A throwaway Ray cluster. Each node has process ids of its own and cannot see the project, like another machine."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil

from support.project import wait_until

RAY = Path(sys.executable).with_name("ray")
SMALL = ["--object-store-memory=80000000", "--disable-usage-stats", "--block"]


def is_isolated():
    return [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] == ["lo"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Node:
    def __init__(self, name, command, folder, environment):
        self.name = name
        log = folder / f"{name}.log"
        with log.open("w") as file:
            self._process = subprocess.Popen(
                command, stdout=file, stderr=file, cwd=folder, env=os.environ | environment | {"PYTHONUNBUFFERED": "1"}
            )
        wait_until(lambda: "Ray runtime started" in log.read_text() or self._process.poll() is not None, 180)
        assert self._process.poll() is None, log.read_text()

    def signal(self, number):
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self._process.pid)
            for process in [*parent.children(recursive=True), parent]:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)

    def kill(self):
        if self._process.poll() is None:
            self.signal(signal.SIGKILL)
            self._process.wait()


class RayCluster:
    """It starts as a head node with no cores."""

    def __init__(self, hidden):
        assert is_isolated()
        self.folder = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))  # A socket's path must be short.
        self.address = f"127.0.0.1:{free_port()}"
        self.environment = {
            "RAY_TMPDIR": str(self.folder),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ADDRESS": self.address,
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        self._hidden = hidden
        self._numbers = count(1)
        head = ["--head", f"--port={self.address.partition(':')[2]}", "--num-cpus=0", "--include-dashboard=false"]
        self._head = [RAY, "start", *head, *SMALL]
        self.nodes = []

    def start(self):
        self.nodes.append(Node("head", self._head, self.folder, self.environment))

    def add_node(self, cpus=1, **environment):
        number = next(self._numbers)
        name, temporary = f"node-{number}", self.folder / f"tmp-{number}"
        temporary.mkdir()
        ports = [f"--min-worker-port={20000 + 500 * number}", f"--max-worker-port={20499 + 500 * number}"]
        apart = ["unshare", "--pid", "--uts", "--mount-proc", "--fork", "--kill-child", "sh", "-c"]
        script = 'hostname "$1" && mount -t tmpfs none "$2" && shift 2 && "$@"; exit $?'
        start = [RAY, "start", f"--address={self.address}", f"--num-cpus={cpus}", f"--node-ip-address=127.0.1.{number}"]
        command = [*apart, script, "sh", name, self._hidden, *start, *ports, *SMALL]
        self.nodes.append(Node(name, command, self.folder, self.environment | {"TMPDIR": str(temporary)} | environment))
        return self.nodes[-1]

    def stop(self):
        for node in reversed(self.nodes):
            node.kill()
        shutil.rmtree(self.folder, ignore_errors=True)
