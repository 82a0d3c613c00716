"""How long `assay study aggregate` takes, from start to exit, on a real pool and on ten times that pool.

Give it a lab's folder and a study's id. It works on a copy.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DEFAULT_LAB = Path(__file__).parents[2] / "shared" / "data" / "lab"
DEFAULT_STUDY = "RQ-architecture-axis-opus5"
MOST_SECONDS = 1.5
REPEATS = 5
SCALES = (1, 5, 10)


def seconds_to_aggregate(lab: Path, study: str) -> float:
    def once() -> float:
        start = time.perf_counter()
        command = [sys.executable, "-m", "assay", "study", "aggregate", study]
        subprocess.run(command, cwd=lab, check=True, capture_output=True)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(REPEATS))


def main(source: Path = DEFAULT_LAB, study: str = DEFAULT_STUDY) -> int:
    originals, seconds = source / "experiments" / "runs", {}
    with tempfile.TemporaryDirectory() as folder:
        lab = Path(folder)
        for readme in source.glob("research/**/README.md"):
            _copy(readme, lab / readme.relative_to(source))
        for scale in range(1, max(SCALES) + 1):
            for metrics in originals.rglob("metrics.json"):
                run, *rest = metrics.relative_to(originals).parts
                _copy(metrics, lab.joinpath("experiments", "runs", f"{run}-{scale}", *rest))
            if scale in SCALES:
                seconds[scale] = seconds_to_aggregate(lab, study)
                print(f"{seconds[scale]:5.2f} s  {sum(1 for _ in lab.rglob('metrics.json')):,} runs", flush=True)
    small, middle, large = SCALES
    early, late = ((seconds[b] - seconds[a]) / (b - a) for a, b in ((small, middle), (middle, large)))
    print(f"Each further pool adds {early:.2f} s up to {middle} times the size, and {late:.2f} s from there.")
    return seconds[small] > MOST_SECONDS or late > 1.5 * early


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:2]), *sys.argv[2:]))
