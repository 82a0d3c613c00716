"""How long to wait for a database that does not answer."""

import time

_SECONDS_AFTER_CTRL_C = 2
_SHORTENED_FOR_SECONDS = 60
_DOWN_FOR_SECONDS = 3


class TimeLimit:
    """Shared by all the connections to one database, so that a command waits it out once and not once for each."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._shortened_until = self._down_until = 0.0

    @property
    def seconds(self) -> float:
        return min(self._seconds, _SECONDS_AFTER_CTRL_C) if time.monotonic() < self._shortened_until else self._seconds

    @property
    def has_just_passed(self) -> bool:
        return time.monotonic() < self._down_until

    def shorten(self) -> None:
        """The user wants to stop. This applies to waits under way too, and is safe in a signal handler."""
        self._shortened_until = time.monotonic() + _SHORTENED_FOR_SECONDS

    def has_passed(self, waiting_since: float) -> bool:
        if time.monotonic() - waiting_since > self.seconds:
            self.note_passed()
        return self.has_just_passed

    def note_passed(self) -> None:
        self._down_until = time.monotonic() + _DOWN_FOR_SECONDS
