"""Knowing a process again later. Ids are reused, so its start time goes with its id."""

from contextlib import suppress

import psutil


def identity_of(pid: int) -> tuple[int, float]:
    return pid, psutil.Process(pid).create_time()


def find(pid: int, started: float) -> psutil.Process | None:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if abs(process.create_time() - started) < 1:
            return process
    return None
