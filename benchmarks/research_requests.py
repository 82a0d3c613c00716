"""The requests and tokens that one scripted researcher needs for the same work, here and in another checkout.

    python benchmarks/research_requests.py PATH/TO/RELEASE/.venv/bin/assay

The script sends its review with its pages where it is asked to, and otherwise in a request of its own. It never
searches or errs, which would add the same turns on both sides. A token is taken to be four bytes of a request.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.project import ProjectFolder
from support.researcher import researcher
from support.server import ScriptedServer

BUDGETS = (6, 20)
LEAST_SAVING = 0.4
NOTES = "# Field notes {n}\n\n" + "On walk {n}, walkers with rough maps arrived sooner than those with none. " * 20


def measure(assay: Path, budget: int, sources: int) -> tuple[int, int, int, Counter[str]]:
    """Requests, tokens sent, units used and pages made."""
    server = ScriptedServer()
    server.script = researcher
    try:
        with TemporaryDirectory() as folder:
            project = ProjectFolder(Path(folder), server.url)

            def run(*words: object) -> Any:
                command = [assay, "research", *map(str, words), "--json"]
                return json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)

            for n in range(sources):
                run("ingest", project.write(f"notes-{n}.md", NOTES.format(n=n)))
            question = run("ask", "Do rough maps help walkers?")["id"]
            result = run("orchestrate", question, "--model", "lab/small", "--budget", budget)
            pages = Counter(page["type"] for page in run("diff", result["runs"][0]["id"])["pages"])
    finally:
        server.stop()
    return len(server.requests), sum(len(one.raw) for one in server.requests) // 4, result["budget"]["used"], pages


def main(release: Path) -> int:
    short = False
    print("budget  sources   requests         tokens sent     units   claims")
    for budget in BUDGETS:
        for sources in (0, 2):
            old, new = (measure(one, budget, sources) for one in (release, Path(sys.executable).with_name("assay")))
            saving = 1 - new[0] / old[0]
            counts = f"{old[0]} → {new[0]} (-{saving:.0%})  {old[1]:,} → {new[1]:,}"
            print(f"{budget:6} {sources:8}   {counts}  {old[2]} → {new[2]}  {old[3]['claim']} → {new[3]['claim']}")
            short |= saving < LEAST_SAVING or new[1] >= old[1]
    return int(short)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
