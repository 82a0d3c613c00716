"""What each language's agents and checks run on. It is installed once, and mounted into every box."""

import json
import shutil
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from assay.katas.installing import installed
from assay.katas.measures.sources import Language
from assay.katas.sandbox import Box, Sandbox

_SCAFFOLDS = Path(__file__).parent / "scaffolds"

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
    test_command: str
    scratch: tuple[str, ...]
    """The names of files and folders that are not worth keeping."""
    mounts: Mapping[str, Path]
    path: tuple[str, ...]
    environment: Mapping[str, str]

    def scaffold(self, folder: Path) -> None:
        """Write the project that an agent starts from. What is there already stays."""
        folder.mkdir(parents=True, exist_ok=True)
        present = {path.name for path in folder.iterdir()}
        if "src" not in present:
            (folder / "src").mkdir()
        for file in (_SCAFFOLDS / self.language).iterdir():
            if file.name not in present:
                shutil.copyfile(file, folder / file.name)

    def box(self, folder: Path) -> Box:
        return Box(folder, self.mounts, self.environment, self.path)


async def toolchain_for(sandbox: Sandbox, language: Language, *, mutation: bool = False) -> Toolchain:
    """With `mutation`, one that also has the mutation tools. That one is not for agents."""
    return await _INSTALLERS[language](sandbox, mutation)


async def _typescript(sandbox: Sandbox, mutation: bool) -> Toolchain:
    name, packages = ("stryker", _NPM_PACKAGES | _STRYKER) if mutation else ("typescript", _NPM_PACKAGES)
    files = {"package.json": json.dumps({"dependencies": packages})}
    folder = await installed(sandbox, name, files, ["sh", "-c", _NPM_INSTALL])
    return Toolchain(
        "typescript",
        test_command="pnpm test",
        scratch=("node_modules", ".pnpm-store", ".stryker-tmp", ".eslintcache"),
        # Node looks for packages in every folder up to the root, so a project needs no copy and no link.
        mounts={"/node_modules": folder / "node_modules"},
        path=("/node_modules/.bin",),
        environment={"NO_COLOR": "1", "npm_config_update_notifier": "false", "npm_config_fetch_retries": "0"},
    )


async def _python(sandbox: Sandbox, mutation: bool) -> Toolchain:
    files = {f"bin/{name}": f'#!/bin/sh\nexec {command} "$@"\n' for name, command in _LAUNCHERS.items()}
    files["requirements.txt"] = "\n".join(_PIP_PACKAGES)
    folder = await installed(sandbox, "python", files, ["sh", "-c", _PIP_INSTALL])
    return Toolchain(
        "python",
        test_command="pytest",
        scratch=("__pycache__", ".pytest_cache", ".coverage", ".venv", ".mypy_cache", ".ruff_cache"),
        mounts={"/opt/python": folder},
        path=("/opt/python/bin",),
        # Bytecode goes by the second, and would hide an edit of the same length that came within one.
        environment={"NO_COLOR": "1", "PYTHONPATH": "/opt/python/site", "PYTHONDONTWRITEBYTECODE": "1"},
    )


_INSTALLERS: dict[Language, Callable[[Sandbox, bool], Awaitable[Toolchain]]] = {
    "typescript": _typescript,
    "python": _python,
}
