"""A throwaway PostgreSQL cluster that listens on a socket file only."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg


def find_binaries():
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return debian[-1].parent if debian else Path(on_path).resolve().parent if on_path else None


@contextmanager
def cluster(binaries):
    """Yields a function that makes an empty database and returns its URL."""
    folder = Path(tempfile.mkdtemp(prefix="assay-pg-", dir="/tmp"))  # A socket's path must be short.
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    if user:
        shutil.chown(folder, user)

    def run(program, *arguments):
        command = [binaries / program, "--pgdata", folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    def new_database():
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(host=str(folder), user="lab", dbname="postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql://lab@/{name}?host={folder}"

    run("initdb", "--username=lab", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")
    run("pg_ctl", "start", "--wait", "--log", folder / "log", "-o", f"-k {folder} -c listen_addresses= -c fsync=off")
    try:
        yield new_database
    finally:
        run("pg_ctl", "stop", "--mode=immediate")
        shutil.rmtree(folder)
