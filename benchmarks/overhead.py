"""What assay costs in time, memory and disk, beside the bare `openai` SDK and Inspect AI.

Each does the same single-call runs, 100 at once, against a loopback server with 200 ms of latency.
Name parts to run only those. A target is checked if its parts ran, and a miss makes the exit status 1.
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
from pathlib import Path

from overhead_parts.rig import ASSAY, AT_ONCE, ESSAYS, PARTS, Cost, rig
from platformdirs import user_cache_path

LATENCY = 0.2
INSPECT_VERSION = "0.3.298"
HELP_TIMES = 7
TURNS = (100, 200, 400)

Rows = Iterator[tuple[str, Cost]]


def sdk(runs: int) -> Rows:
    with rig(LATENCY) as at:
        at.measure(sys.executable, PARTS / "bare_sdk.py", 1, AT_ONCE, requests=ESSAYS, watched=True)
        yield "openai SDK", at.measure(sys.executable, PARTS / "bare_sdk.py", runs // ESSAYS, AT_ONCE, requests=runs)


def inspect(runs: int) -> Rows:
    """With its display and its control server off, which spares it work."""
    options = f"--max-connections {AT_ONCE} --max-samples {AT_ONCE} --cache 1W --display none --ctl-server false"
    command = [installed_inspect(), "eval", "inspect_task.py", "--model", "openai-api/loop/small", *options.split()]
    with rig(LATENCY) as at:
        shutil.copy(PARTS / "inspect_task.py", at.folder)
        at.measure(*command, requests=ESSAYS, watched=True)
    with rig(LATENCY) as at:
        shutil.copy(PARTS / "inspect_task.py", at.folder)
        yield "Inspect", at.measure(*command, "--epochs", runs // ESSAYS, requests=runs)
        yield "Inspect, rerun", at.measure(*command, "--epochs", runs // ESSAYS, requests=0)


def assay(runs: int, name: str = "assay") -> Rows:
    command = [ASSAY, "versus", "complete", "--model", "loop/small", "--max-cost", 1_000]
    with rig(LATENCY) as at:
        at.measure(ASSAY, "versus", "add", "essays", requests=0)
        at.measure(*command, requests=ESSAYS, watched=True)
    with rig(LATENCY) as at:
        at.measure(ASSAY, "versus", "add", "essays", requests=0)
        yield name, at.measure(*command, "--replicates", runs // ESSAYS, requests=runs)
        yield f"{name}, rerun", at.measure(*command, "--replicates", runs // ESSAYS, requests=0)


def scale(runs: int) -> Rows:
    return assay(10 * runs, "assay, 10× the runs")


def distinct(runs: int) -> Rows:
    """An essay for each run, and no replicates."""
    command = [ASSAY, "versus", "complete", "--model", "loop/small", "--max-cost", 1_000]
    for name, essays in {"distinct": runs, "distinct, 10× the runs": 10 * runs}.items():
        with rig(LATENCY, essays) as at:
            at.measure(ASSAY, "versus", "add", "essays", requests=0)
            yield name, at.measure(*command, requests=essays)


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
    ("Inspect's CPU ÷ assay's", ("Inspect", "assay"), lambda a, b: a.cpu / b.cpu, 6, float("inf")),
    (
        "Inspect's first run ÷ assay's rerun",
        ("Inspect", "assay, rerun"),
        lambda a, b: a.wall / b.wall,
        25,
        float("inf"),
    ),
    ("Inspect's --help ÷ assay's", ("Inspect --help", "assay --help"), lambda a, b: a.wall / b.wall, 8, float("inf")),
    ("assay's peak MB", ("assay",), lambda a: a.megabytes, 0, 200),
    ("time per run at 10×", ("assay, 10× the runs", "assay"), lambda a, b: a.wall / 10 / b.wall, 0, 1.3),
    ("peak memory at 10×", ("assay, 10× the runs", "assay"), lambda a, b: a.megabytes / b.megabytes, 0, 1.3),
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
    parts = {part.__name__: part for part in (sdk, inspect, assay, scale, distinct, help, storage)}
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
