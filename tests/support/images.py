"""Container images made of a few of this machine's programs, so that no registry is needed."""

import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

PROGRAMS = "sh timeout cat env ls touch sleep yes seq head setsid python3"
# Podman's defaults need cgroups of one version, and more open files than some machines allow.
# A task that asks for the network gets none here.
PODMAN = """[containers]
default_ulimits = ["nofile=4096:4096", "nproc=8192:8192"]
netns = "none"
[engine]
runtime = "runc"
"""


@contextmanager
def small_image(name, programs=PROGRAMS):
    paths = [shutil.which(program, path="/usr/bin") for program in programs.split()]
    linked = subprocess.run(["ldd", *paths], capture_output=True, text=True, check=True).stdout
    python = [str(Path("/usr/lib", Path("/usr/bin/python3").resolve().name))] * ("python3" in programs)
    files = sorted({*paths, "/bin/sh", "/bin/bash", *python, *re.findall(r"(/\S+) \(0x", linked)})
    packing = ["tar", "--create", "--dereference", "--hard-dereference", "--exclude=config-*", "--exclude=test", *files]
    archive = subprocess.run(packing, capture_output=True, check=True).stdout
    subprocess.run(["podman", "import", "--quiet", "-", name], input=archive, capture_output=True, check=True)
    try:
        yield name
    finally:
        subprocess.run(["podman", "rmi", "--force", name], capture_output=True, check=True)
