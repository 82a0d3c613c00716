"""How long an eval's page takes to answer, with 4 candidates whose outputs are stored. No model is involved.

python benchmarks/grid_speed.py [ROWS...]
"""

import json
import os
import random
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from assay import Lab
from assay.web.serving import serving

LIMITS_MS = {10_000: 300, 100_000: 600}
REQUESTS = 9
QUERIES = ("", "page=100", "show=wrong", "show=flipped&candidate=c", "q=row+77", "by=topic&value=3&show=worse")


def write_eval(rows: int) -> None:
    chance = random.Random(0)
    with Path("rows.jsonl").open("w") as file:
        for n in range(rows):
            outputs = {name: f"{'word ' * 50}{name}.\nIt is {n + (chance.random() < 0.3)}." for name in "abcd"}
            print(json.dumps({"input": f"Row {n}: {'word ' * 40}", "target": n, "topic": n % 10} | outputs), file=file)
    Path("evals").mkdir()
    definition = {
        "data": "rows.jsonl",
        "candidates": [{"outputs": name} for name in "abcd"],
        "scorers": ["regex:is ([0-9]+)"],
    }
    Path("evals/grid.yaml").write_text("".join(f"{key}: {json.dumps(value)}\n" for key, value in definition.items()))


def slowest_median(rows: int) -> float:
    medians = []
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        write_eval(rows)
        with Lab() as lab, serving(lab, port=0) as served, httpx2.Client(base_url=served.url, timeout=None) as client:
            for query in QUERIES:
                times, processor = [], []
                for _ in range(REQUESTS):
                    start, used = time.perf_counter(), time.process_time()
                    client.get(f"/evals/grid?{query}").raise_for_status()
                    times.append(1000 * (time.perf_counter() - start))
                    processor.append(1000 * (time.process_time() - used))
                medians.append(statistics.median(times))
                figures = f"{medians[-1]:5.0f} ms median, {times[0]:6.0f} ms first"
                cpu = f"CPU {statistics.median(processor):4.0f} and {processor[0]:6.0f} ms"
                print(f"{rows:7,} rows  {figures}; {cpu}  ?{query}", flush=True)
    return max(medians)


def main() -> int:
    sizes = list(map(int, sys.argv[1:])) or list(LIMITS_MS)
    too_slow = [rows for rows in sizes if slowest_median(rows) >= LIMITS_MS.get(rows, 300)]
    return int(bool(too_slow))


if __name__ == "__main__":
    sys.exit(main())
