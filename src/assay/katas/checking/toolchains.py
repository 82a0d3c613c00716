"""What each language's agents and checks run on, and how that and the agents themselves are installed.

A program is installed once, in the sandbox that will run it, and is kept in the user's cache for every project.
"""

import asyncio
import json
import os
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from filelock import AsyncFileLock

from assay.config import cache_folder
from assay.errors import AssayError
from assay.files import write_text
from assay.hashing import digest
from assay.katas.measures.sources import Language
from assay.katas.sandbox.commands import NOT_FOUND, Limits, Sandbox, SandboxSpec
from assay.katas.sandbox.folders import remove_tree

_INSTALL_LIMITS = Limits(seconds=1800, disk_mb=10_000)
_ROUTES = re.compile(r"(https?|no)_proxy|npm_config_registry|pip_(extra_)?index_url", re.IGNORECASE)
_CERTIFICATES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT")

_NPM_PACKAGES = {
    "@types/node": "20.19.43",
    "@vitest/coverage-v8": "3.2.7",
    "eslint": "9.39.5",
    "pnpm": "9.15.9",
    "tsx": "4.23.16",
    "typescript": "5.9.3",
    "typescript-eslint": "8.76.0",
    "vite": "6.4.6",
    "vitest": "3.2.7",
}
_STRYKER = {"@stryker-mutator/core": "9.6.1", "@stryker-mutator/vitest-runner": "9.6.1"}
# The date holds their own dependencies still, as a lock file would, without naming a registry.
# The link is for Vite, which writes among the packages, and they will be read-only.
_NPM_INSTALL = (
    "npm install --before=2026-12-24 --ignore-scripts --no-audit --no-fund && ln -s /tmp node_modules/.vite-temp"
)

_PIP_PACKAGES = (
    *("pytest==9.2.0", "coverage==7.18.0"),
    *("iniconfig==2.3.1", "packaging==26.4", "pluggy==1.7.0", "pygments==2.21.1"),
)
_PIP_INSTALL = (
    "python3 -m pip install --quiet --no-deps --only-binary=:all: --target=site -r requirements.txt && chmod +x bin/*"
)
_LAUNCHERS = {"python": "python3", "pytest": "python3 -m pytest", "coverage": "python3 -m coverage"}


@dataclass(frozen=True)
class Toolchain:
    language: Language
    title: str
    suffixes: tuple[str, ...]
    test_command: str
    scratch: tuple[str, ...]
    """The names of files and folders that are not worth keeping."""
    test_probe: tuple[str, ...]
    mutation_probe: tuple[str, ...]
    trivial_test: tuple[str, str]
    """The path and text of a test that passes wherever the tools work."""
    path: str
    environment: Mapping[str, str]
    mounts: Mapping[str, Path] = field(default_factory=dict)

    def scaffold(self, folder: Path) -> None:
        """Write the project that an agent starts from. What is there already stays."""
        present = {path.name for path in folder.iterdir()}
        if "src" not in present:
            (folder / "src").mkdir()
        for file in (Path(__file__).parent / "scaffolds" / self.language).iterdir():
            if file.name not in present:
                shutil.copyfile(file, folder / file.name)

    def spec(self, folder: Path) -> SandboxSpec:
        return SandboxSpec(folder, self.mounts, {"NO_COLOR": "1", **self.environment}, [self.path])


_TYPESCRIPT = Toolchain(
    "typescript",
    title="TypeScript",
    suffixes=(".ts", ".js", ".mts", ".mjs"),
    test_command="pnpm test",
    scratch=("node_modules", ".pnpm-store", ".stryker-tmp", ".eslintcache"),
    test_probe=("node", ".checking/run-tests.mjs"),
    mutation_probe=("node", ".checking/mutate.mjs"),
    trivial_test=("src/canary.spec.ts", "it('runs', () => {});"),
    path="/node_modules/.bin",
    environment={"npm_config_update_notifier": "false", "npm_config_fetch_retries": "0"},
)
_PYTHON = Toolchain(
    "python",
    title="Python",
    suffixes=(".py",),
    test_command="pytest",
    scratch=("__pycache__", ".pytest_cache", ".coverage", ".venv", ".mypy_cache", ".ruff_cache"),
    test_probe=("python3", ".checking/run_tests.py"),
    mutation_probe=("python3", ".checking/mutate.py"),
    trivial_test=("src/test_canary.py", "def test_runs(): pass"),
    path="/opt/python/bin",
    # Bytecode goes by the second, and would hide an edit of the same length that came within one.
    environment={"PYTHONPATH": "/opt/python/site", "PYTHONDONTWRITEBYTECODE": "1"},
)
# For a task that uses the system's own programs. Edits to Python files are still followed.
NO_TOOLCHAIN = replace(_PYTHON, path="/usr/local/go/bin", environment={}, scratch=(*_PYTHON.scratch, "node_modules"))


async def toolchain_for(sandbox: Sandbox, language: Language, *, mutation: bool = False) -> Toolchain:
    """Installs it if need be. With `mutation` it also has the mutation tools, and is not for agents."""
    if language == "python":
        files = {f"bin/{name}": f'#!/bin/sh\nexec {command} "$@"\n' for name, command in _LAUNCHERS.items()}
        files["requirements.txt"] = "\n".join(_PIP_PACKAGES)
        folder = await installed(sandbox, "python", files, ["sh", "-c", _PIP_INSTALL])
        return replace(_PYTHON, mounts={"/opt/python": folder})
    name, packages = ("stryker", _NPM_PACKAGES | _STRYKER) if mutation else ("typescript", _NPM_PACKAGES)
    files = {"package.json": json.dumps({"dependencies": packages})}
    folder = await installed(sandbox, name, files, ["sh", "-c", _NPM_INSTALL])
    # Node looks for packages in every folder up to the root, so a project needs no copy and no link.
    return replace(_TYPESCRIPT, mounts={"/node_modules": folder / "node_modules"})


async def installed(
    sandbox: Sandbox,
    name: str,
    files: dict[str, str],
    command: list[str],
    lay_out: Callable[[Path, SandboxSpec], SandboxSpec] = lambda draft, online: online,
    failure: str | None = None,
) -> Path:
    """The folder that `command` leaves, given `files` and the network. It is there whole or not at all.

    `lay_out` may put more in the folder first, and change what the command is given.
    """
    folder = cache_folder() / "programs" / f"{name}-{digest(sandbox.identity, files, command)[:12]}"
    if folder.is_dir():
        return folder
    draft = folder.with_name(f".{folder.name}")
    async with AsyncFileLock(f"{draft}.lock"):
        if folder.is_dir():
            return folder
        remove_tree(draft)
        for path, text in files.items():
            write_text(draft / path, text)
        done = await sandbox.run(await asyncio.to_thread(lay_out, draft, _online(draft)), command, _INSTALL_LIMITS)
        if done.exit_code:
            remove_tree(draft)
            said = replace(done, stderr=done.stderr or done.stdout).end_of_stderr.strip()
            hint = " It needs Node.js 20 or newer, with npm." if done.exit_code == NOT_FOUND and "npm" in said else ""
            cause = f"it {done.ending}" if done.exceeded else said.rstrip(".")
            raise AssayError(f"{failure or f'Could not install {name}'}: {cause}.{hint}")
        return draft.rename(folder)


def _online(folder: Path) -> SandboxSpec:
    """A spec with the network, and with the user's proxies, mirrors and certificates. No agent gets those."""
    routes = {name: value for name, value in os.environ.items() if _ROUTES.fullmatch(name)}
    bundles = {name: f"/opt/assay/{name}" for name in _CERTIFICATES if Path(os.environ.get(name, "")).is_file()}
    mounts = {inside: Path(os.environ[name]) for name, inside in bundles.items()}
    return SandboxSpec(folder, mounts, routes | bundles, network=True)
