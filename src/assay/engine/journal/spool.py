"""Keeps the replies that were paid for while the database was failing or slow.

Each session holds a spool file open, filled with zeros to the size that its requests in flight could need. A reply
that the database does not take at once is written over the zeros, as a line of JSON. So it needs no new room on a
full disk, and it goes along if the project is moved. The next command to spend puts it in the journal.
"""

import asyncio
import errno
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import BaseModel, ValidationError
from sqlalchemy import select

from assay import processes
from assay.config import STATE_FOLDER
from assay.engine.journal import calls, tables
from assay.engine.journal.calls import Call
from assay.errors import StoreError
from assay.files import read_end
from assay.llm.messages import Usage
from assay.llm.wire import WireRequest, most_written
from assay.store.database import Database
from assay.text import storable

UNSAVED = Path(STATE_FOLDER, "unsaved")

_SPARE_BYTES = 8_000_000
_BYTES_PER_TOKEN = 16  # Generous, as JSON escapes text and some providers send their reasoning twice.
_MOST_BYTES_PER_REPLY = 1_000_000
_SLOW_SECONDS = 1


class _Unsaved(BaseModel, defer_build=True):
    call: Call
    usage: Usage | None


class Spool:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._folder = database.root / UNSAVED
        self._file: _SpoolFile | None = None
        self._uncommitted: set[str] = set()
        self._largest_reply = 0
        for path in self._folder.glob("*.json*"):
            self._recover(path)
        try:
            self._file = _SpoolFile(self._folder)
            self._file.set_aside(_SPARE_BYTES)
        except OSError as error:
            self.close()
            self._raise_if_full(error)  # A project can be read-only, with its database elsewhere.

    def make_room(self, request: WireRequest, in_flight: int) -> None:
        """Call this before sending. It raises if the disk could not hold the replies of all that is in flight."""
        tokens = most_written(request.body, request.target.context)
        self._largest_reply = max(self._largest_reply, min(tokens * _BYTES_PER_TOKEN, _MOST_BYTES_PER_REPLY))
        try:
            if self._file:
                self._file.set_aside(_SPARE_BYTES + in_flight * self._largest_reply)
        except OSError as error:
            self._raise_if_full(error)

    async def settle(self, call: Call) -> bool:
        """Call `calls.settle`. If that is slow, fails or is cancelled, the call is kept in the spool."""

        def keep_if_possible() -> None:
            with suppress(OSError):
                self._keep(call)

        timer = asyncio.get_running_loop().call_later(_SLOW_SECONDS, keep_if_possible)
        try:
            still_ours = await self._database.write(partial(calls.settle, call=call, usage=call.usage))
        except (StoreError, asyncio.CancelledError) as fault:
            try:
                self._keep(call)
            except OSError as error:
                loss = f"A reply that was paid for is lost. Cannot write in {self._folder}: {error.strerror}."
                raise StoreError(f"{fault} {loss}".strip()) from fault
            raise
        finally:
            timer.cancel()
        self._uncommitted.discard(call.id)
        return still_ours

    def close(self) -> None:
        if self._file:
            self._file.close(keep=bool(self._uncommitted))
        self._file = None

    def _keep(self, call: Call) -> None:
        if call.id in self._uncommitted:
            return
        if not self._file or self._file.is_deleted:
            self.close()
            self._file = _SpoolFile(self._folder)
        error = call.error and storable(call.error)
        kept = replace(call, response=call.response and storable(call.response), error=error, reply=None)
        self._file.append(_Unsaved(call=kept, usage=call.usage).model_dump_json())
        self._uncommitted.add(call.id)

    def _recover(self, path: Path) -> None:
        """Commit the replies in another command's spool file, and delete the file unless that command still runs."""
        try:
            in_use = _SpoolFile.is_in_use(path)
            replies = [_Unsaved.model_validate_json(line) for line in _SpoolFile.lines(path)]
        except FileNotFoundError:
            return  # Another command was quicker.
        except (OSError, ValidationError) as error:
            raise StoreError(f"{path} should hold a paid reply, but cannot be read. Delete it to go on.") from error
        if replies:
            with self._database.transaction() as connection:
                if not connection.scalar(select(tables.calls.c.id).where(tables.calls.c.id == replies[0].call.id)):
                    return  # They belong to another of the project's databases.
                for reply in replies:
                    calls.settle(connection, reply.call, reply.usage)
        if not in_use:
            path.unlink(missing_ok=True)

    def _raise_if_full(self, error: OSError) -> None:
        if error.errno in {errno.ENOSPC, errno.EDQUOT}:
            raise StoreError(
                f"The disk of {self._folder.parent} is full or nearly so, and more replies could not be kept. "
                "Free some space, then run the same command again to carry on."
            ) from error


class _SpoolFile:
    """A file of lines and then zeros, named after its process. Closing it cuts the zeros off."""

    def __init__(self, folder: Path) -> None:
        pid, started = processes.identity_of(os.getpid())
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{pid}_{started}_{uuid.uuid4().hex[:8]}.jsonl"
        self._file = self._path.open("xb", buffering=0)
        self._used = self._size = 0

    @property
    def is_deleted(self) -> bool:
        return os.fstat(self._file.fileno()).st_nlink == 0

    def set_aside(self, room: int) -> None:
        if (more := self._used + room - self._size) <= 0:
            return
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(self._file.fileno(), self._size, more)
        else:
            self._write(self._size, bytes(more))
        self._size += more

    def append(self, line: str) -> None:
        data = f"{line}\n".encode()
        self._write(self._used, data + b"\0")
        os.fsync(self._file.fileno())
        self._used += len(data)
        self._size = max(self._size, self._used + 1)

    def close(self, *, keep: bool) -> None:
        with suppress(OSError), self._file:
            self._file.truncate(self._used if keep else 0)
        if not keep:
            with suppress(OSError):
                self._path.unlink()

    def _write(self, offset: int, data: bytes) -> None:
        self._file.seek(offset)
        while data:
            data = data[self._file.write(data) :]

    @staticmethod
    def is_in_use(path: Path) -> bool:
        if not (process := re.fullmatch(r"(\d+)_(-?[\d.]+)_\w+", path.stem)):
            return False
        return read_end(path, 1) in {"", "\0"} and processes.is_running(int(process[1]), float(process[2]))

    @staticmethod
    def lines(path: Path) -> Iterator[bytes]:
        with path.open("rb") as file:
            # A line that runs into the zeros is still being written, or was cut short by a crash.
            while file.peek(1)[:1] not in {b"", b"\0"} and b"\0" not in (line := file.readline()):
                yield line
