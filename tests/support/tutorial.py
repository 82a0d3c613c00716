"""Follows the tutorial from start to end, as a new user would.

`PYTHONPATH=tests python -m support.tutorial` does so on the embedded model, which takes too long for the suites. It
installs the last commit from its git URL into a new environment, and prints the figures that the manual quotes.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.reader import ROOT, commands_in, examples

PAGE = ROOT / "docs/tutorial.md"


def run(*command, **options):
    environment = {name: value for name, value in os.environ.items() if name not in {"PYTHONPATH", "VIRTUAL_ENV"}}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def git_url(folder):
    """Of a new repository with the checkout's last commit. Pip's partial clone of a shallow checkout never ends."""
    run("git", "init", "--quiet", folder)
    run("git", "archive", "--output", folder / ".git/files.tar", "HEAD", cwd=ROOT)
    run("tar", "--extract", "--file", ".git/files.tar", cwd=folder)
    run("git", "add", "--all", "--force", cwd=folder)
    author = ["-c", "user.name=assay", "-c", "user.email=tests@example.com"]
    run("git", *author, "commit", "--quiet", "--no-gpg-sign", "--message", "All files", cwd=folder)
    return f"git+{folder.as_uri()}"


class Environment:
    """A new virtual environment, which knows nothing of the checkout."""

    def __init__(self, home):
        self.home, self.python = home, home / "bin" / "python"
        run(sys.executable, "-m", "venv", "--without-pip", home)

    def install(self, *what):
        pip = [sys.executable, "-m", "pip", "--python", self.python]
        run(*pip, "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt", *what)
        assert run(self.python, "-c", "import assay; print(assay.__file__)").startswith(str(self.home))

    def assay(self, *words):
        return json.loads(run(self.home / "bin" / "assay", *words, "--json"))


def like_the_embedded_model(request):
    """A script that is wordy without examples, and often copies the label `City:`."""
    with Path("tickets/tickets.csv").open(encoding="utf-8") as file:
        number, city = next(
            (number, row["target"]) for number, row in enumerate(csv.DictReader(file)) if row["input"] in request.text
        )
    if not request.text.endswith(":"):
        return f"It mentions {city}."
    return f"City: {city}" if request.text.endswith("City:") and number % 5 < 2 else city


def follow(assay):
    """In the current folder, where `assay` turns a command's words into its JSON. Returns the comparison and gain."""
    Path("propose.py").write_text(*examples(PAGE, "python"), encoding="utf-8")
    ids, said = {}, {}
    for words in commands_in(PAGE):
        if "RUN" in words:
            wrong = (row for row in assay("eval", "export", "tickets") if row["output"] == f"City: {row['target']}")
            ids["RUN"] = next(wrong)["run_id"]
        answer = assay(*(ids.get(word, word) for word in words))
        said.setdefault(" ".join(words[:2]), []).append(answer)
        if words[0] == "trace":
            ids["EXCHANGE"] = answer["exchanges"][0]["id"]
        elif words[0] == "iterate":
            assert answer["best"], "No gain was confirmed."
            ids["ITEM"] = answer["best"]["id"]

    compared, rescored, winner, adopted, in_ci = said["eval run"]
    [trace], [fired], [iterated], [checked] = (
        said[key] for key in ("trace RUN", "fork fire", "iterate --eval", "eval check")
    )
    assert compared["comparisons"][0]["verdict"] == "better"
    assert [one["requests"] for one in (rescored, winner, in_ci)] == [0, 0, 0]
    assert all(one["scores"]["contains"]["mean"] > 0.8 for one in rescored["candidates"])
    assert ("City:" in trace["output"], "City:" in fired["forks"][0]["text"]) == (True, False)
    assert iterated["best"]["ci"][0] > 0
    assert adopted["comparisons"][0]["verdict"] == "worse"  # The old prompt, against the adopted one.
    assert (checked["failed"], checked["flipped"]) == (False, [])
    return compared, iterated["best"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        installed = Environment(Path(folder, "environment"))
        installed.install(f"{git_url(Path(folder, 'repository'))}#egg=assay[local]")
        os.chdir(folder)
        start = time.monotonic()
        comparison, best = follow(installed.assay)
        print(comparison["verdict"], f"Gain: {best['gain']}, {best['ci']}, on {best['n']} rows.", sep="\n")
        print(f"The tutorial took {time.monotonic() - start:.0f} seconds.")
