"""Where a project's web pages are being served, so that any command can print a link that works."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from assay import processes
from assay.config import STATE_FOLDER
from assay.engine.lab import Lab
from assay.files import write_text
from assay.hashing import digest

PORT = 8765
USUAL = f"http://127.0.0.1:{PORT}"


def served_at(lab: Lab) -> str | None:
    for path in sorted(_folder(lab).glob("*.json")):
        with suppress(OSError, ValueError):
            url, pid, started = json.loads(path.read_bytes())
            if processes.is_running(pid, started):
                return str(url)
    return None


@contextmanager
def announced(lab: Lab, url: str) -> Iterator[None]:
    path = _folder(lab) / f"{digest(url)[:8]}.json"
    write_text(path, json.dumps([url, *processes.identity_of(os.getpid())]))
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def _folder(lab: Lab) -> Path:
    """One for each database, as a server shows only its own."""
    return lab.project.root / STATE_FOLDER / "ui" / digest(lab.database.name)[:8]
