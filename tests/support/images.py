"""Container images made of a few of this machine's programs, so that no registry is needed."""

import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

PROGRAMS = "sh timeout cat env ls touch sleep yes seq head setsid python3"
REST_OF_LIBC = ("libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1")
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
    libraries = re.findall(r"(/\S+) \(0x", linked)
    libc = next(Path(one) for one in libraries if Path(one).name == "libc.so.6")
    libraries += [str(libc.with_name(name)) for name in REST_OF_LIBC]
    files = sorted({*paths, "/bin/sh", "/bin/bash", *python, *libraries})
    packing = ["tar", "--create", "--dereference", "--hard-dereference", "--exclude=config-*", "--exclude=test", *files]
    with tempfile.TemporaryDirectory() as root:
        Path(root, "tmp").mkdir()
        Path(root, "tmp").chmod(0o1777)
        archive = subprocess.run([*packing, "--directory", root, "tmp"], capture_output=True, check=True).stdout
    subprocess.run(["podman", "import", "--quiet", "-", name], input=archive, capture_output=True, check=True)
    try:
        yield name
    finally:
        subprocess.run(["podman", "rmi", "--force", name], capture_output=True, check=True)
