"""How long the run list and a 1,000-exchange trace take to serve from a store of 100,000 exchanges.

One run of 10 exchanges and one of 1,000 are really made, each exchange with a 3,000-word prompt and
a 300-word reply. The first is then copied, under new ids, until the store is full.
"""

import asyncio
import os
import statistics
import sys
import time
from tempfile import TemporaryDirectory

import httpx2
from sqlalchemy import insert, select

from assay import Job, Lab, Model, Prompt, Run, Workflow
from assay.engine.journal import tables
from assay.hashing import digest
from assay.testing import FunctionModel
from assay.web.serving import serving

EXCHANGES = 100_000
LIMIT_MS = 300
REQUESTS = 9


class Many(Workflow[int, str]):
    model: Model

    async def execute(self, run: Run, count: int) -> str:
        prompt = Prompt("{{ n }} of {{ count }} " + "word " * 3_000)
        return (await run.gather(run.ask(f"step-{n}", self.model, prompt, n=n, count=count) for n in range(count)))[0]


def fill(lab: Lab) -> str:
    """Returns the long run's id."""
    workflow = Many(model=FunctionModel(lambda request: "reply " * 300, price=(1, 5)))
    short, long = asyncio.run(lab.execute(lab.plan([Job(workflow, 10), Job(workflow, 1_000)]))).runs
    with lab.database.transaction() as connection:
        for table in (tables.runs, tables.calls, tables.exchanges):
            rows = connection.execute(select(table).where(table.c.root_id == short.id)).mappings().all()
            ids = {"id", "key", "run_id", "root_id", "call_id"} & set(table.c.keys())
            copies = range((EXCHANGES - 1_010) // 10)
            connection.execute(
                insert(table), [{**row, **{c: digest(row[c], n) for c in ids}} for n in copies for row in rows]
            )
    return long.id


def main() -> int:
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        with Lab() as lab:
            run_id, medians = fill(lab), []
            with serving(lab, port=0) as served, httpx2.Client(base_url=served.url) as client:
                for path in ("/runs", "/runs?q=many&status=done&page=50", f"/runs/{run_id}"):
                    times, cpu_times = [], []
                    for _ in range(REQUESTS):
                        start, cpu_start = time.perf_counter(), time.process_time()
                        size = len(client.get(path).raise_for_status().content)
                        times.append(1000 * (time.perf_counter() - start))
                        cpu_times.append(1000 * (time.process_time() - cpu_start))
                    medians.append(statistics.median(times))
                    figures = f"{medians[-1]:5.0f} ms median, {statistics.median(cpu_times):5.0f} ms of CPU"
                    print(f"{figures}, {times[0]:5.0f} ms first, {size / 1000:5.0f} kB  {path}")
    return int(max(medians) >= LIMIT_MS)


if __name__ == "__main__":
    sys.exit(main())
