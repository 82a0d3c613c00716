"""Toolchains and agents are installed beforehand, in the sandbox that will run them, and kept for every project."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from filelock import AsyncFileLock

from assay.config import cache_folder
from assay.errors import AssayError
from assay.files import write_text
from assay.hashing import digest
from assay.katas.sandbox import Box, Limits, Sandbox, remove_tree

_LIMITS = Limits(seconds=1800, disk_mb=10_000)
_ROUTES = re.compile(r"(https?|no)_proxy|npm_config_registry|pip_(extra_)?index_url", re.IGNORECASE)
_CERTIFICATES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT")
_NOT_FOUND = 127
_LAST_WORDS = 1500


async def installed(sandbox: Sandbox, name: str, files: Mapping[str, str], command: Sequence[str]) -> Path:
    """The folder that `command` leaves, given `files` and the network. It is there whole or not at all."""
    folder = cache_folder() / "programs" / f"{name}-{digest(sandbox.identity, dict(files), list(command))[:12]}"
    if folder.is_dir():
        return folder
    draft = folder.with_name(f".{folder.name}")
    folder.parent.mkdir(parents=True, exist_ok=True)
    async with AsyncFileLock(f"{draft}.lock"):
        if folder.is_dir():
            return folder
        remove_tree(draft)
        draft.mkdir()
        for path, text in files.items():
            write_text(draft / path, text)
        ended = await sandbox.run(_online(draft), command, _LIMITS)
        if ended.exit_code:
            remove_tree(draft)
            said = (ended.stderr or ended.stdout).decode(errors="replace").strip()[-_LAST_WORDS:]
            hint = " It needs Node.js 20 or newer, with npm." * (ended.exit_code == _NOT_FOUND and "npm" in said)
            cause = f"it passed its limit on {ended.exceeded}" if ended.exceeded else said
            raise AssayError(f"Could not install {name}: {cause.rstrip('.')}.{hint}")
        return draft.rename(folder)


def _online(folder: Path) -> Box:
    """With the user's way to the package registries: proxies, mirrors and certificates."""
    routes = {name: value for name, value in os.environ.items() if _ROUTES.fullmatch(name)}
    bundles = {name: Path(os.environ[name]) for name in _CERTIFICATES if Path(os.environ.get(name, "")).is_file()}
    return Box(
        folder,
        mounts={f"/opt/assay/{name}": path for name, path in bundles.items()},
        environment=routes | {name: f"/opt/assay/{name}" for name in bundles},
        network=True,
    )
