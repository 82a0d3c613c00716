"""Which assay this is. Two checkouts can share a version number and still send different requests."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


@cache
def release() -> str:
    contents = hashlib.sha256()
    for path in sorted(path for path in _PACKAGE.rglob("*") if path.suffix in {".py", ".md"}):
        contents.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{version('assay')}+{contents.hexdigest()[:8]}"
