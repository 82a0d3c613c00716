"""Ctrl-C, a kill and a closed terminal, while a session is spending."""

import asyncio
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from assay.engine.lab import Session
from assay.text import counted
from assay.views.output import Output

_UNATTENDED_GRACE_SECONDS = 8
_HANG_UP = getattr(signal, "SIGHUP", None) or getattr(signal, "SIGBREAK", signal.SIGTERM)


@contextmanager
def stopping_on_signals(session: Session, output: Output) -> Iterator[None]:
    """The first signal lets paid requests land, since they cost the same either way. The second does not."""
    loop = asyncio.get_running_loop()

    def stop(number: int) -> None:
        hung_up = number == _HANG_UP  # Closing a terminal can send several, and nobody is waiting.
        if session.interrupted and not hung_up:
            session.abandon()
        elif (in_flight := session.interrupt()) and not hung_up:
            output.warn(
                f"Stopping. Waiting for {counted(in_flight, 'paid request')} in flight; Ctrl-C again abandons them."
            )
            if not sys.stderr.isatty():
                loop.call_later(_UNATTENDED_GRACE_SECONDS, session.abandon)

    def on_signal(number: int, _frame: object) -> None:
        session.lab.database.time_limit.shorten()  # Here, as the loop itself may be waiting for the database.
        loop.call_soon_threadsafe(stop, number)

    previous = {}
    with suppress(ValueError):  # Only the main thread can take signals.
        for number in {signal.SIGINT, signal.SIGTERM, _HANG_UP}:
            if number != _HANG_UP or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                previous[number] = signal.signal(number, on_signal)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
