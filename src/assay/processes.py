"""Checks whether a process is still running, and stops it. Ids are reused, so its start time goes with its id."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import psutil

T = TypeVar("T")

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


async def in_daemon_thread(action: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but the process can exit without waiting for `action`."""
    import asyncio
    from concurrent.futures import Future

    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def act() -> None:
        try:
            result.set_result(action())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=act, daemon=True).start()
    return await asyncio.wrap_future(result)
