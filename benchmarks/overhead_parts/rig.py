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
ESSAYS = 100
AT_ONCE = 100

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
def rig(latency: float, essays: int = ESSAYS) -> Iterator[Rig]:
    serve = [sys.executable, PARTS / "server.py", str(latency)]
    with TemporaryDirectory() as folder, subprocess.Popen(serve, stdout=subprocess.PIPE) as server:
        try:
            made = Rig(Path(folder), f"http://127.0.0.1:{int(server.stdout.readline())}")
            _fill(made, essays)
            yield made
        finally:
            server.terminate()


def _fill(made: Rig, essays: int) -> None:
    """Essays for assay, and their openings of 300 words as prompts for the others."""
    pick = random.Random(0)
    words = ["the", "of", "a", "river", "argument", "slowly", "became", "what", "nobody", "expected", "and", "in"]
    (made.folder / "essays").mkdir()
    openings = []
    for number in range(essays):
        paragraphs = [" ".join(pick.choices(words, k=100)).capitalize() + "." for _ in range(6)]
        essay = [f"# Essay {number}", *paragraphs]
        (made.folder / "essays" / f"{number}.md").write_text("\n\n".join(essay), encoding="utf-8")
        openings.append("\n\n".join(essay[:4]))
    (made.folder / "prompts.json").write_text(json.dumps(openings), encoding="utf-8")
    (made.folder / "assay.toml").write_text(_SETTINGS.format(url=made.url), encoding="utf-8")
