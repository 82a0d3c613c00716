"""Knowing a process again later. Ids are reused, so its start time goes with its id."""

from contextlib import suppress

import psutil

_SECONDS_OF_DRIFT = 2


def identity_of(pid: int) -> tuple[int, float]:
    # Counted from boot on Linux, where both figures move when the clock is set.
    return pid, psutil.Process(pid).create_time() - (psutil.boot_time() if psutil.LINUX else 0)


def is_running(pid: int, started: float) -> bool:
    try:
        return _is_the_same(pid, started) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True


def terminate(pid: int, started: float) -> None:
    """Never another process that has its id by now."""
    with suppress(psutil.Error):
        if _is_the_same(pid, started):
            psutil.Process(pid).terminate()


def _is_the_same(pid: int, started: float) -> bool:
    return abs(identity_of(pid)[1] - started) < _SECONDS_OF_DRIFT
