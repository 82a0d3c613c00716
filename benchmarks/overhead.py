"""What assay costs in time, memory and disk, beside the bare `openai` SDK and Inspect AI.

assay and Inspect run and score the same rows, 100 at once, against a loopback server with 200 ms of latency.
Name parts to run only those. A target is checked if its parts ran, and a miss makes the exit status 1.

Each figure is a whole command, from start to exit, in a new folder. CPU is user plus system time, without the
server's. assay runs `--score contains` under `--max-cost`; Inspect, in a venv of its own in the cache folder, runs
`includes` with its default logging and no control server. Three replies in four hold their target, and both must
report 75%, on the rerun too. The server must count one request a row on a first run, and none on a rerun. Versus
continues 100 openings 20 times each; `scale` and `distinct` check that ten times the runs take at most 1.3 times as
long each. A smaller run goes first, to compile bytecode, and fails if any request tries to leave the machine.
"""

import argparse
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from math import inf
from pathlib import Path

from overhead_parts.rig import ACCURACY, ASSAY, AT_ONCE, PARTS, Cost, rig
from platformdirs import user_cache_path

LATENCY = 0.2
INSPECT_VERSION = "0.3.298"
ON_THE_SERVER = ("--model", "loop/small", "--max-cost", 1_000)
ESSAYS = 100
HELP_TIMES = 7
TURNS = (100, 200, 400)

Rows = Iterator[tuple[str, Cost]]


def sdk(runs: int) -> Rows:
    command = [sys.executable, PARTS / "bare_sdk.py", AT_ONCE]
    warm_up(command)
    with rig(LATENCY, rows=runs) as at:
        yield "openai SDK", at.measure(*command, requests=runs)


def inspect(runs: int) -> Rows:
    """With its display and its control server off, which spares it work."""
    options = f"--max-connections {AT_ONCE} --max-samples {AT_ONCE} --cache 1W --display none --ctl-server false"
    program, task = installed_inspect(), PARTS / "inspect_task.py"
    command = [program, "eval", task.name, "--model", "openai-api/loop/small", *options.split()]
    warm_up(command, task)
    with rig(LATENCY, rows=runs) as at:
        shutil.copy(task, at.folder)
        for name, requests in {"Inspect": runs, "Inspect, rerun": 0}.items():
            yield name, at.measure(*command, requests=requests)
            check_score(at.measure(program.with_name("python"), task.name, requests=0))


def assay(runs: int, name: str = "assay", words: int = 300) -> Rows:
    command = [ASSAY, "eval", "run", "rows.jsonl", *ON_THE_SERVER, "--score", "contains"]
    warm_up(command)
    with rig(LATENCY, rows=runs, words=words) as at:
        yield name, check_score(at.measure(*command, requests=runs))
        yield f"{name}, rerun", check_score(at.measure(*command, requests=0))


def large(runs: int) -> Rows:
    """Rows are held in memory, so these are as short as a typical question."""
    return assay(50 * runs, "assay, 50× the rows", words=50)


def versus(runs: int, name: str = "versus") -> Rows:
    command = [ASSAY, "versus", "complete", *ON_THE_SERVER]
    with rig(LATENCY, essays=ESSAYS) as at:
        at.measure(ASSAY, "versus", "add", "essays", requests=0)
        at.measure(*command, requests=ESSAYS, watched=True)
    with rig(LATENCY, essays=ESSAYS) as at:
        at.measure(ASSAY, "versus", "add", "essays", requests=0)
        yield name, at.measure(*command, "--replicates", runs // ESSAYS, requests=runs)
        yield f"{name}, rerun", at.measure(*command, "--replicates", runs // ESSAYS, requests=0)


def scale(runs: int) -> Rows:
    return versus(10 * runs, "versus, 10× the runs")


def distinct(runs: int) -> Rows:
    """An essay for each run, and no replicates."""
    for name, essays in {"distinct": runs, "distinct, 10× the runs": 10 * runs}.items():
        with rig(LATENCY, essays=essays) as at:
            at.measure(ASSAY, "versus", "add", "essays", requests=0)
            yield name, at.measure(ASSAY, "versus", "complete", *ON_THE_SERVER, requests=essays)


def help(runs: int) -> Rows:
    with rig(LATENCY) as at:
        for name, program in {"Inspect": installed_inspect(), "assay": ASSAY}.items():
            costs = [at.measure(program, "--help", requests=0) for _ in range(HELP_TIMES)]
            yield (
                f"{name} --help",
                Cost(*(statistics.median(vars(c)[f] for c in costs) for f in ("wall", "cpu", "megabytes"))),
            )


def storage(runs: int) -> Rows:
    for turns in TURNS:
        with rig(latency=0) as at:
            cost = at.measure(sys.executable, PARTS / "conversation.py", turns, requests=turns)
        yield f"{turns} turns", cost


def warm_up(command: list[object], *files: Path) -> None:
    """A small run, which compiles bytecode and shows that nothing is sent to any other host."""
    with rig(LATENCY, rows=AT_ONCE) as at:
        for file in files:
            shutil.copy(file, at.folder)
        at.measure(*command, requests=AT_ONCE, watched=True)


def check_score(cost: Cost) -> Cost:
    if f"{ACCURACY:.1%}" not in cost.printed:
        sys.exit(f"The rows should have scored {ACCURACY:.1%}:\n{cost.printed}")
    return cost


def installed_inspect() -> Path:
    folder = user_cache_path("assay") / "benchmarks" / f"inspect-{INSPECT_VERSION}"
    if not (folder / "bin" / "inspect").exists():
        print(f"Installing Inspect AI in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        install = ["-m", "pip", "install", "--quiet", f"inspect-ai=={INSPECT_VERSION}", "openai"]
        subprocess.run([folder / "bin" / "python", *install], check=True)
    return folder / "bin" / "inspect"


def sizes(cost: Cost) -> dict[str, int]:
    return json.loads(cost.printed)


# What is compared, the rows that it needs, how, and the least and most that it may be.
TARGETS: list[tuple[str, tuple[str, ...], Callable[..., float], float, float]] = [
    ("Inspect's CPU ÷ assay's", ("Inspect", "assay"), lambda a, b: a.cpu / b.cpu, 10, inf),
    ("Inspect's first run ÷ assay's rerun", ("Inspect", "assay, rerun"), lambda a, b: a.wall / b.wall, 50, inf),
    ("Inspect's --help ÷ assay's", ("Inspect --help", "assay --help"), lambda a, b: a.wall / b.wall, 8, inf),
    ("peak MB at 50× the rows", ("assay, 50× the rows",), lambda a: a.megabytes, 0, 300),
    ("time per row at 50×", ("assay, 50× the rows", "assay"), lambda a, b: a.wall / 50 / b.wall, 0, 1.3),
    ("Inspect's CPU ÷ versus's", ("Inspect", "versus"), lambda a, b: a.cpu / b.cpu, 6, inf),
    ("Inspect's first run ÷ versus's rerun", ("Inspect", "versus, rerun"), lambda a, b: a.wall / b.wall, 25, inf),
    ("versus's peak MB", ("versus",), lambda a: a.megabytes, 0, 200),
    ("time per run at 10×", ("versus, 10× the runs", "versus"), lambda a, b: a.wall / 10 / b.wall, 0, 1.3),
    ("peak memory at 10×", ("versus, 10× the runs", "versus"), lambda a, b: a.megabytes / b.megabytes, 0, 1.3),
    (
        "time per run at 10×, distinct",
        ("distinct, 10× the runs", "distinct"),
        lambda a, b: a.wall / 10 / b.wall,
        0,
        1.3,
    ),
    ("peak MB at 10×, distinct", ("distinct, 10× the runs",), lambda a: a.megabytes, 0, 200),
    ("disk for 4× the turns", ("400 turns", "100 turns"), lambda a, b: sizes(a)["stored"] / sizes(b)["stored"], 0, 5),
]


def main() -> int:
    parts = {part.__name__: part for part in (sdk, inspect, assay, large, versus, scale, distinct, help, storage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--runs", type=int, default=2_000, help=f"a multiple of {ESSAYS}; 2,000 by default")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(parts):
        parser.error(f"no part is called {', '.join(unknown)}; choose from {', '.join(parts)}")
    if given.runs < ESSAYS or given.runs % ESSAYS:
        parser.error(f"--runs takes a multiple of {ESSAYS}")

    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    print(f"{given.runs:,} runs; Inspect AI {INSPECT_VERSION}; Python {platform.python_version()}; {machine}\n")
    print(f"{'':28}{'wall s':>8}{'CPU s':>8}{'MB':>6}\n{'latency alone':28}{given.runs / AT_ONCE * LATENCY:8.2f}")
    costs = {}
    for part in given.parts or parts:
        for name, cost in parts[part](given.runs):
            costs[name] = cost
            note = "".join(f"  {key} {n / 1e6:.2f} MB" for key, n in sizes(cost).items()) if part == "storage" else ""
            print(f"{name:28}{cost.wall:8.2f}{cost.cpu:8.2f}{cost.megabytes:6.0f}{note}", flush=True)
    print()
    missed = False
    for name, rows, figure, least, most in TARGETS:
        if set(rows) <= set(costs):
            value = figure(*(costs[row] for row in rows))
            held = least <= value <= most
            missed |= not held
            target = f"at least {least}" if least else f"at most {most}"
            print(f"{name:36}{value:8.2f}  {target}{'' if held else ': MISSED'}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
