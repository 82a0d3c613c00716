"""Connections to PostgreSQL that give up on a server which has stopped answering.

TCP's own limits do not notice a frozen server or proxy, whose machine still acknowledges every packet.
"""

import time
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from sqlalchemy import URL, Engine, create_engine, event

from assay.store.faults import TimeLimit

T = TypeVar("T")

_CONNECT_SECONDS = 10
_TCP_LIMITS = {"keepalives_idle": 30, "tcp_user_timeout": 60_000}


def open_engine(address: URL, limit: TimeLimit) -> Engine:
    # The pool needs no limit of its own, as whoever holds a connection has one.
    engine = create_engine(address, pool_pre_ping=True, pool_timeout=None, connect_args=_TCP_LIMITS)

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, arguments: Any, options: dict[str, Any]) -> _Connection:
        if limit.has_just_passed:
            raise _no_answer(limit)
        timeout: dict[str, Any] = {"connect_timeout": int(min(_CONNECT_SECONDS, limit.seconds + 1))}
        try:
            connection = _Connection.connect(*arguments, **timeout | options)
        except psycopg.errors.ConnectionTimeout:
            limit.note_passed()
            raise
        connection.limit = limit
        return connection

    return engine


class _Connection(psycopg.Connection[Any]):
    limit: TimeLimit

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        try:
            return super().wait(self._limited(gen), *arguments, **options)
        except KeyboardInterrupt:
            self.limit.shorten()
            raise

    def _limited(self, operation: PQGen[T]) -> PQGen[T]:
        """psycopg resumes an operation ten times a second, telling it whether the socket is ready."""
        silent_since = time.monotonic()
        try:
            wanted = next(operation)
            while True:
                if ready := (yield wanted):
                    silent_since = time.monotonic()
                elif self.limit.has_passed(silent_since):
                    self.close()
                    raise _no_answer(self.limit)
                wanted = operation.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


def _no_answer(limit: TimeLimit) -> psycopg.OperationalError:
    return psycopg.OperationalError(f"it did not answer within the limit of {limit.seconds:g} seconds")
