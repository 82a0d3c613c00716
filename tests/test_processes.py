"""A process is known by its id and its start."""

import os
import subprocess
import sys

import psutil
import pytest

from assay import processes

from support.project import wait_until


@pytest.mark.skipif(not psutil.LINUX, reason="Only there does a start move with the clock.")
def test_a_process_is_still_known_after_the_clock_is_set(monkeypatch):
    identity = processes.identity_of(os.getpid())
    boot, start = psutil.boot_time(), psutil.Process().create_time()
    monkeypatch.setattr(psutil, "boot_time", lambda: boot + 3600)
    monkeypatch.setattr(psutil.Process, "create_time", lambda _: start + 3600)
    assert processes.is_running(*identity)


def test_only_the_process_that_was_meant_is_ended():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        pid, started = processes.identity_of(child.pid)
        processes.terminate(pid, started - 60)
        assert (processes.is_running(pid, started - 60), processes.is_running(pid, started)) == (False, True)
        processes.terminate(pid, started)
        wait_until(lambda: not processes.is_running(pid, started))  # A zombie, until this block ends.
