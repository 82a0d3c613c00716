"""A fresh project, a server for it, and whole commands measured from start to exit."""

import json
import os
import random
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

PARTS = Path(__file__).parent
ASSAY = Path(sys.executable).with_name("assay")
AT_ONCE = 100
ACCURACY = 0.75

_WORDS = ["the", "of", "a", "river", "argument", "slowly", "became", "what", "nobody", "expected", "and", "in"]
_SETTINGS = f"""
[providers.loop]
kind = "openai"
base_url = "{{url}}/v1"
max_concurrency = {AT_ONCE}

[models."loop/small"]
max_tokens = 2000
price = {{{{ input = 1.0, output = 5.0 }}}}
"""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float
    printed: str = ""


@dataclass(frozen=True)
class Rig:
    folder: Path
    url: str

    def measure(self, *command: object, requests: int, watched: bool = False) -> Cost:
        """It must succeed and send just so many requests. If `watched`, the server is its proxy for all other hosts."""
        # No key, setting or cache of the user's is in reach, and Python keeps its bytecode as it does by default.
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "LANG": "C.UTF-8"}
        environment |= {"LOOP_BASE_URL": f"{self.url}/v1", "LOOP_API_KEY": "none"}
        if watched:
            environment |= {"http_proxy": self.url, "https_proxy": self.url, "no_proxy": "127.0.0.1"}
        log, before = self.folder / "printed.txt", self._counts()["answered"]
        figures = self.folder / "figures.txt"
        metered = [sys.executable, "-S", PARTS / "meter.py", figures, *map(str, command)]
        with log.open("w") as printed:
            streams = {"stdin": subprocess.DEVNULL, "stdout": printed, "stderr": printed}
            process = subprocess.run(metered, cwd=self.folder, env=environment, check=False, **streams)
        counts, ending = self._counts(), log.read_text(encoding="utf-8")[-2_000:]
        if process.returncode or counts != {"answered": before + requests, "strays": 0}:
            sent = f"sent {counts['answered'] - before} requests of {requests}, and {counts['strays']} strays"
            sys.exit(f"{command} ended with status {process.returncode}, having {sent}:\n{ending}")
        return Cost(*map(float, figures.read_text(encoding="utf-8").split()), ending)

    def _counts(self) -> dict[str, int]:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}/count") as response:
            return json.load(response)


@contextmanager
def rig(latency: float, *, rows: int = 0, words: int = 300, essays: int = 0) -> Iterator[Rig]:
    """The project holds so many rows of so many words in `rows.jsonl`, and so many files in `essays/`."""
    serve = [sys.executable, PARTS / "server.py", str(latency)]
    with TemporaryDirectory() as folder, subprocess.Popen(serve, stdout=subprocess.PIPE) as server:
        try:
            made = Rig(Path(folder), f"http://127.0.0.1:{int(server.stdout.readline())}")
            (made.folder / "assay.toml").write_text(_SETTINGS.format(url=made.url), encoding="utf-8")
            _write_rows(made.folder / "rows.jsonl", rows, words)
            _write_essays(made.folder / "essays", essays)
            yield made
        finally:
            server.terminate()


def _write_rows(file: Path, count: int, words: int) -> None:
    """Each has its own input. The server's one reply contains the target of three rows in four."""
    with file.open("w", encoding="utf-8") as lines:
        for number in range(count):
            row = {"input": _text(number, words), "target": "went on" if number % 4 else "stopped"}
            print(json.dumps(row), file=lines)


def _write_essays(folder: Path, count: int) -> None:
    folder.mkdir()
    for number in range(count):
        (folder / f"{number}.md").write_text(_text(number, 600), encoding="utf-8")


def _text(number: int, words: int) -> str:
    pick = random.Random(number)
    body = (" ".join(pick.choices(_WORDS, k=min(left, 100))).capitalize() + "." for left in range(words, 0, -100))
    return "\n\n".join([f"# Essay {number}", *body])
