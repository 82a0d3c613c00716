"""How long an eval's page takes to answer, with 4 candidates whose outputs are stored. No model is involved.

    python benchmarks/grid_speed.py

Each request must take under 300 ms at 10,000 rows, and at most twice its own time at ten times the rows. A time is the
median of 9 requests, and no two searches are for the same words. The first request scores every row, and the first
search or slice builds its index, so those times are printed apart. Words are drawn from 20,000 by Zipf's law.
"""

import json
import os
import random
import statistics
import string
import sys
import time
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from assay import Lab
from assay.web.serving import serving

LIMIT_MS, MOST_GROWTH = 300, 2
REQUESTS = 9
CHANCE = random.Random(0)
WORDS = ["".join(CHANCE.choices(string.ascii_lowercase, k=CHANCE.randint(3, 9))) for _ in range(20_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
QUERIES = (
    "",
    "page=1{n}",
    "show=wrong",
    "show=flipped&candidate=c",
    "q=row+7{n}",
    "q={common}+{rare}",
    "by=topic&value={n}&show=worse",
)


def words(count: int) -> str:
    return " ".join(CHANCE.choices(WORDS, cum_weights=ZIPF, k=count))


def write_eval(rows: int) -> None:
    with Path("rows.jsonl").open("w") as file:
        for n in range(rows):
            outputs = {name: f"{words(50)}.\nIt is {n + (CHANCE.random() < 0.3)}." for name in "abcd"}
            print(json.dumps({"input": f"Row {n}: {words(40)}", "target": n, "topic": n % 10} | outputs), file=file)
    Path("evals").mkdir()
    definition = {
        "data": "rows.jsonl",
        "candidates": [{"outputs": name} for name in "abcd"],
        "scorers": ["regex:is ([0-9]+)"],
    }
    Path("evals/grid.yaml").write_text("".join(f"{key}: {json.dumps(value)}\n" for key, value in definition.items()))


def median_ms(client: httpx2.Client, query: str) -> float:
    times, processor = [], []
    for n in range(REQUESTS):
        address = "/evals/grid?" + query.format(n=n, common=WORDS[n], rare=WORDS[1000 + n])
        start, used = time.perf_counter(), time.process_time()
        page = client.get(address).raise_for_status().text
        times.append(1000 * (time.perf_counter() - start))
        processor.append(1000 * (time.process_time() - used))
        assert "1 to 50 of" in page or "page=" in query, f"{address} did not fill a page"
    cpu = f"CPU {statistics.median(processor):4.0f} and {processor[0]:6.0f} ms"
    print(f"{statistics.median(times):5.0f} ms median, {times[0]:6.0f} ms first; {cpu}  ?{query}", flush=True)
    return statistics.median(times)


def medians(rows: int) -> list[float]:
    print(f"{rows:,} rows")
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        write_eval(rows)
        with Lab() as lab, serving(lab, port=0) as served, httpx2.Client(base_url=served.url, timeout=None) as client:
            return [median_ms(client, query) for query in QUERIES]


def main() -> int:
    small, large = medians(10_000), medians(100_000)
    growth = max(after / before for before, after in zip(small, large, strict=True))
    print(f"The slowest took {max(small):.0f} ms. At ten times the rows, none took over {growth:.2f} times as long.")
    return int(max(small) >= LIMIT_MS or growth > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
