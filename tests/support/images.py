"""A container image made of a few of this machine's programs, so that no registry is needed."""

import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

PROGRAMS = "sh timeout cat env ls touch sleep yes seq head setsid python3"


@contextmanager
def small_image(name):
    programs = [shutil.which(program, path="/usr/bin") for program in PROGRAMS.split()]
    linked = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True).stdout
    python = Path("/usr/lib", Path("/usr/bin/python3").resolve().name)
    files = sorted({*programs, "/bin/sh", str(python), *re.findall(r"(/\S+) \(0x", linked)})
    packing = ["tar", "--create", "--dereference", "--exclude=config-*", "--exclude=test", *files]
    archive = subprocess.run(packing, capture_output=True, check=True).stdout
    subprocess.run(["podman", "import", "--quiet", "-", name], input=archive, capture_output=True, check=True)
    try:
        yield name
    finally:
        subprocess.run(["podman", "rmi", "--force", name], capture_output=True, check=True)
