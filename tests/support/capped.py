"""Commands in a process that is killed if one takes too much memory or processor time."""

import io
import multiprocessing
import os
import resource
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout

from assay import cli

MEMORY_BYTES = 700_000_000
CPU_SECONDS = 20


class CappedProcess:
    """One process serves many commands, to spare them its start."""

    def __init__(self):
        self._start()

    def run(self, folder, command):
        """The exit code, and all that was printed."""
        try:
            return self._pool.submit(_run, folder, command).result()
        except BrokenExecutor:
            self._start()
            raise AssertionError(f"`assay {command}` was killed at the cap") from None

    def close(self):
        self._pool.shutdown()

    def _start(self):
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _run(folder, command):
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Each thread would set memory aside.
    for kind, cap in (resource.RLIMIT_DATA, MEMORY_BYTES), (resource.RLIMIT_CPU, time.process_time() + CPU_SECONDS):
        resource.setrlimit(kind, (int(cap), resource.getrlimit(kind)[1]))
    os.chdir(folder)
    printed = io.StringIO()
    with redirect_stdout(printed), redirect_stderr(printed):
        return cli.run(command.split()), printed.getvalue()
