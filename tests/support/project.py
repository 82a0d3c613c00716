"""A project folder, driven as its users drive it."""

import io
import json
import os
import pty
import shlex
import subprocess
import sys
import termios
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from unittest.mock import patch

from assay import cli

KEY = "CANARY-7-not-a-real-key"

SETTINGS = """
[providers.lab]
kind = "openai"
base_url = "{url}/v1"
api_key_env = "LAB_API_KEY"
max_concurrency = 100
backoff_seconds = 0.01

[providers.stream]
kind = "openai"
base_url = "{url}/v1"
stream = true
backoff_seconds = 0.01

[providers.anthropic]
backoff_seconds = 0.01

[research]
embeddings = false

[models."lab/small"]
max_tokens = 2000
price = {{ input = 1.0, output = 5.0 }}

[models."stream/small"]
price = {{ input = 1.0, output = 5.0 }}
"""


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


class _Screen(io.StringIO):
    def isatty(self):
        return True


class ProjectFolder:
    def __init__(self, root, server_url):
        self.root = root
        self.write("assay.toml", SETTINGS.format(url=server_url))
        self.write(".env", "".join(f"{name}_API_KEY={KEY}\n" for name in ("LAB", "ANTHROPIC", "OPENROUTER")))

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def configure(self, toml):
        self.write("assay.toml", (self.root / "assay.toml").read_text() + "\n" + toml)

    def research_settings(self, toml):
        self.write("assay.toml", (self.root / "assay.toml").read_text().replace("[research]", f"[research]\n{toml}"))

    def add_essays(self, count=1):
        for number in range(1, count + 1):
            self.write(f"essays/essay-{number}.md", essay(number))
        return self.json("versus add essays")

    def on_screen(self, command, *more):
        """The lines that a terminal of 80 columns is left with. This is in process, and draws no progress bar."""
        with patch.dict(os.environ, COLUMNS="80", NO_COLOR="1"), redirect_stdout(screen := _Screen()):
            cli.run([*shlex.split(command), *map(str, more)])
        return screen.getvalue().splitlines()

    def assay(self, command, *more):
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err):
            code = cli.run([*command.split(), *map(str, more)])
        return Result(code, out.getvalue(), err.getvalue())

    def json(self, command, *more, code=0):
        result = self.assay(command, *more, "--json", *(["--debug"] if code == 0 else []))
        assert result.code == code, result.text
        return result.json

    def spawn(self, command, **options):
        arguments = [sys.executable, "-m", "assay", *command.split()]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(arguments, cwd=self.root, encoding="utf-8", **pipes | options)

    def in_a_terminal(self, command, typed=""):
        """The exit code, and all that was drawn."""
        screen, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (40, 120))
        os.write(screen, typed.encode())
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        process = self.spawn(command, **streams, env=os.environ | {"TERM": "xterm"})
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # How Linux says that a terminal has closed.
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        return process.wait(), shown.decode()


def essay(number, ending="ORIGINAL ending"):
    opening = "\n\n".join(f"Paragraph {n} of the piece numbered {number}." for n in (1, 2, 3))
    return f"# Title {number}\n\n{opening}\n\n## Later\n\n{ending} {number} {'word ' * 25}end.\n"


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.002)
