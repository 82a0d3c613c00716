"""Starting and stopping the child process in `serve.py`."""

import secrets
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from typing import Self

from assay.errors import AssayError
from assay.llm.local.weights import Weights, fetch
from assay.processes import in_daemon_thread


@dataclass(frozen=True)
class EmbeddedServer:
    address: str
    key: str
    process: subprocess.Popen[str]

    @classmethod
    async def start(cls, weights: Weights, context: int) -> Self:
        """Ctrl-C does not have to wait for a download."""
        return await in_daemon_thread(lambda: cls._launch(weights, context))

    def stop(self) -> None:
        self.process.kill()
        self.process.communicate()

    @classmethod
    def _launch(cls, weights: Weights, context: int) -> Self:
        fetch(weights)
        key = secrets.token_hex(16)
        command = [sys.executable, "-P", "-m", "assay.llm.local.serve", str(weights.path), str(context)]
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            # A session of its own keeps the terminal's Ctrl-C from reaching it mid-reply.
            pipe = subprocess.PIPE
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, text=True, start_new_session=True)
            assert process.stdin and process.stdout
            print(key, file=process.stdin, flush=True)
            if address := process.stdout.readline().strip():
                return cls(address, key, process)
            process.communicate()
            log.seek(0)
            raise AssayError(f"llama.cpp could not load {weights.path}:\n{log.read()[-1000:].strip()}")
