"""Copies this Python and Node.js, with their libraries and their loader, so that they run in any Linux image.

It runs in the sandbox as `python3 runtimes.py PLACE`, where PLACE is where the current folder will be mounted.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

_NOT_NEEDED = ("site-packages", "dist-packages", "test", "config-*", "idlelib", "ensurepip", "*.opt-?.pyc")


def _copy_program(program: str, launcher: str, place: str) -> None:
    listed = subprocess.run(["ldd", program], capture_output=True, text=True, check=False).stdout
    libraries = [Path(path) for path in re.findall(r"(/\S+) \(0x", listed)]
    for library in libraries:
        shutil.copy(library, "lib")
    copy = shutil.copy(program, "libexec")
    loader = "".join(f"{place}/lib/{one.name} --library-path {place}/lib " for one in libraries if one.match("ld-*"))
    Path(launcher).write_text(f'#!/bin/sh\nexec {loader}{place}/{copy} "$@"\n', encoding="utf-8")
    Path(launcher).chmod(0o755)


def _main(place: str) -> None:
    for folder in ("bin", "lib", "libexec"):
        Path(folder).mkdir()
    library = Path(sysconfig.get_path("stdlib"))
    copy = Path(sys.platlibdir, library.name)
    shutil.copytree(library, copy, ignore=shutil.ignore_patterns(*_NOT_NEEDED), ignore_dangling_symlinks=True)
    _copy_program(sys.executable, "python3", place)  # Not in bin: an agent must not count on what the tests lack.
    if node := shutil.which("node"):
        _copy_program(node, "bin/node", place)


if __name__ == "__main__":
    _main(*sys.argv[1:])
