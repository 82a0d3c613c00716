"""How long it takes to build one call's context as a workspace grows, and how many queries that makes.

The pages are random words with Zipf's frequencies. Their stored vectors are random too, which costs
the same to search; the query is embedded by the real model.

Measured on SQLite and 2 cores, with 100 pages and with 10,000: a median of 28 and 48 ms, in 2 queries. A run's first
context, which loads and indexes the graph, takes 44 and 601 ms, in 6. Embedding a new page is not in those times.
"""

import asyncio
import statistics
import sys
import time
from itertools import count
from tempfile import TemporaryDirectory

import numpy as np
from sqlalchemy import event, insert

from assay import Job, Lab, Model, Run, Workflow
from assay.hashing import digest
from assay.research import changes, embeddings, tables
from assay.research.calls.call import ResearchCall
from assay.research.calls.rounds import gather_context
from assay.research.graph import GraphChange, Link, Page
from assay.research.knobs import ResearchKnobs
from assay.research.search import embedded_text
from assay.research.state import ResearchState
from assay.testing import FunctionModel

SIZES = (100, 1_000, 10_000)
CALLS = 30
LIMIT_MS = 200
_PAGES_PER_CALL = 5

STATEMENTS: list[str] = []


def fill(lab: Lab, size: int) -> tuple[str, list[str]]:
    """Calls that each add a question and four claims of 80 words. Returns the snapshot and the questions."""
    chance, numbers = np.random.default_rng(0), count()

    def page(kind: str, length: int) -> Page:
        text = [f"w{rank}" for rank in chance.zipf(1.2, 12 + length) % 20_000]
        return Page(digest(next(numbers)), kind, " ".join(text[:12]), " ".join(text[12:]))

    questions: list[Page] = []
    with lab.database.transaction() as connection:
        for _ in range(size // _PAGES_PER_CALL):
            question, claims = page("question", 20), [page("claim", 80) for _ in range(_PAGES_PER_CALL - 1)]
            parent = questions[chance.integers(len(questions)) // 2] if questions else question
            links = [Link("child_question", parent.id, question.id, impact=5)]
            links += [Link("consideration", claim.id, parent.id, "supports", 3) for claim in claims]
            links += [Link("depends_on", claim.id, claims[0].id) for claim in claims[1:]]
            pages = (question, *claims)
            changes.append(connection, "default", GraphChange(pages, tuple(links)), run_id=None, staged=False)
            vectors = chance.normal(size=(len(pages), embeddings.DIMENSIONS)) / embeddings.DIMENSIONS**0.5
            rows = [
                {"key": embeddings.key_of(embedded_text(one)), "vector": vector.astype("<f4").tobytes()}
                for one, vector in zip(pages, vectors, strict=True)
            ]
            connection.execute(insert(tables.embeddings), rows)
            questions.append(question)
        return changes.pin(connection, "default", changes.baseline(connection, "default")), [
            one.id for one in questions
        ]


class Contexts(Workflow[list[str], list[tuple[float, int]]], ResearchKnobs):
    """Milliseconds and queries: to open the workspace and build a first context, then for each later one."""

    async def execute(self, run: Run, scopes: list[str]) -> list[tuple[float, int]]:
        measured, state = [], None
        for number, scope in enumerate(scopes):
            start, before = time.perf_counter(), len(STATEMENTS)
            state = state or await ResearchState.begin(run, self, scopes[0])
            call = ResearchCall(state, f"call-{number}", state.graph.pages[scope])
            assert "] (" in await gather_context(call, "near", call.room_beside(call.brief()))
            queries = sum(
                statement.startswith("SELECT") and "owners" not in statement for statement in STATEMENTS[before:]
            )
            measured.append((1000 * (time.perf_counter() - start), queries))
        return measured


def measure(folder: str, size: int, calls: int) -> list[tuple[float, int]]:
    with Lab(folder) as lab:
        snapshot, questions = fill(lab, size)
        event.listen(lab.database._engine, "before_cursor_execute", lambda *given: STATEMENTS.append(given[2]))
        model: Model = FunctionModel(lambda request: "")
        scopes = questions[:: max(1, len(questions) // calls)][: calls + 1]  # The first is the root, with most links.
        plan = lab.plan([Job(Contexts(model=model), [*scopes, scopes[0]], workspace="default", snapshot=snapshot)])
        [run] = asyncio.run(lab.execute(plan)).runs
        assert run.error is None, run.error
        return [tuple(one) for one in lab.trace(run.id).output]


def main() -> int:
    embeddings.embed(["Load the model first."])
    print("pages   first call ms (queries)   later calls ms: median, worst (queries)")
    for size in SIZES:
        with TemporaryDirectory() as folder:
            (first, opening), *later = measure(folder, size, CALLS)
        times, queries = zip(*later, strict=True)
        print(
            f"{size:6,}  {first:13.0f} ({opening})  {statistics.median(times):28.0f}, {max(times):.0f} ({max(queries)})"
        )
    return int(max(times) >= LIMIT_MS)


if __name__ == "__main__":
    sys.exit(main())
