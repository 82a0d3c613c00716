"""Replies that were paid for while the database was failing.

Each is kept in a file, and the next command to spend puts it in the journal before it sends anything.
Room for those files is set aside beforehand, since the failure may be a full disk.
"""

import errno
import os
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from pydantic import BaseModel, ValidationError
from sqlalchemy import select

from assay.config import STATE_FOLDER
from assay.engine import calls, tables
from assay.engine.calls import Call
from assay.errors import StoreError, UsageError
from assay.files import write_text
from assay.llm.messages import Usage
from assay.store.database import Database
from assay.text import storable

RESERVE_BYTES = 8_000_000
UNSAVED = Path(STATE_FOLDER, "unsaved")


class _Unsaved(BaseModel, defer_build=True):
    call: Call
    usage: Usage | None


class Rescue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._folder = database.root / UNSAVED
        for path in self._folder.glob("*.json"):
            self._recover(path)
        self._reserve = _set_room_aside(self._folder.parent)

    async def settle(self, call: Call, usage: Usage | None) -> bool:
        """As `calls.settle`. If that fails, the call is kept before the failure is raised."""
        try:
            return await self._database.write(partial(calls.settle, call=call, usage=usage))
        except StoreError as fault:
            self.close()
            kept = replace(call, response=_storable(call.response), error=_storable(call.error))
            try:
                write_text(self._folder / f"{call.id}.json", _Unsaved(call=kept, usage=usage).model_dump_json())
            except UsageError as error:
                raise StoreError(f"{fault} A reply that was paid for is lost. {error}") from fault
            raise

    def close(self) -> None:
        if self._reserve:
            self._reserve.close()

    def _recover(self, path: Path) -> None:
        try:
            unsaved = _Unsaved.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return  # Another command was quicker.
        except (OSError, ValidationError) as error:
            raise StoreError(f"{path} should hold a paid reply, but cannot be read. Delete it to go on.") from error
        with self._database.transaction() as connection:
            if not connection.scalar(select(tables.calls.c.id).where(tables.calls.c.id == unsaved.call.id)):
                return  # It belongs to another of the project's databases.
            calls.settle(connection, unsaved.call, unsaved.usage)
        path.unlink(missing_ok=True)


def _storable(text: str | None) -> str | None:
    return text and storable(text)


def _set_room_aside(folder: Path) -> IO[bytes] | None:
    """A file with no name, whose room comes free when it is closed or its process dies."""
    reserve = None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        reserve = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(reserve.fileno(), 0, RESERVE_BYTES)
        else:
            reserve.write(bytes(RESERVE_BYTES))
    except OSError as error:
        if reserve:
            reserve.close()
        if error.errno in {errno.ENOSPC, errno.EDQUOT}:
            raise StoreError(
                f"The disk of {folder} is full or nearly so, and replies could not be kept. Free some space."
            ) from error
        return None  # A project can be read-only, with its database elsewhere.
    return reserve
