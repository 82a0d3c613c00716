"""Workers as plain child processes, for everyday tests of all that a cluster does but Ray's part."""

import asyncio
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from assay.cluster.messages import ClusterNode, WorkerLost, source_version


class ChildProcess:
    def __init__(self, node, cpus, machines):
        self.node, self.cpus, self._machines = node, cpus, machines
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        environment = os.environ | {"TMPDIR": str(machines.folder)}
        self.process = subprocess.Popen([sys.executable, "-P", __file__], cwd="/", env=environment, **pipes)
        self._threads = ThreadPoolExecutor(2)

    async def started(self):
        return self.node.id if self.node else "any", await self.take()

    async def put(self, messages):
        await self._in_thread(lambda: (pickle.dump(messages, self.process.stdin), self.process.stdin.flush()))

    async def take(self):
        return await self._in_thread(lambda: pickle.load(self.process.stdout))

    def kill(self):
        if self._machines.can_kill:
            self.process.kill()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def clean_up(self):
        self.process.kill()
        self.process.wait()
        self._threads.shutdown()
        for pipe in (self.process.stdin, self.process.stdout):
            with suppress(OSError):
                pipe.close()

    async def _in_thread(self, action):
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, action)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise WorkerLost("it died") from None


class ChildProcesses:
    def __init__(self, folder):
        self.folder = folder
        self.listed = [ClusterNode("one", "", 2), ClusterNode("two", "", 2)]
        self.started = []
        self.can_kill = True

    async def connect(self): ...

    async def nodes(self):
        return self.listed

    def start(self, node, cpus):
        self.started.append(ChildProcess(node, cpus, self))
        return self.started[-1]

    def disconnect(self): ...


def serve():
    from assay.cluster.worker import MessageQueue

    queue, replies = MessageQueue(), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def listen():
        with suppress(EOFError):
            while True:
                queue.put(pickle.load(sys.stdin.buffer))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    reply = source_version()
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        reply = queue.take()


if __name__ == "__main__":
    serve()
