"""The web server, run as its users run it."""

import json
import signal
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Site:
    url: str
    token: str


@contextmanager
def in_its_own_process(project):
    process = project.spawn("ui --port 0 --json")
    try:
        yield Site(**json.loads("".join(next(process.stdout) for _ in range(4))))
    finally:
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert process.returncode == 0 and "Traceback" not in errors, errors
