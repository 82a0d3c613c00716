"""A plan holds each input once, or not at all, and each run gets its own."""

import errno
import io
import threading
import tracemalloc
from collections.abc import Iterable

import pytest
from pydantic import BaseModel, PrivateAttr

from assay import AssayError, Job, UsageError, Workflow
from assay.engine.workflows import jobs
from assay.engine.workflows.jobs import InputFile, open_input_file


class Pop(Workflow[list[str], str]):
    async def execute(self, run, texts):
        return texts.pop()


async def outputs(lab, jobs):
    return [lab.trace(run.id).output for run in (await lab.execute(lab.plan(jobs))).runs]


async def test_a_workflow_that_changes_its_input_does_not_change_that_of_its_replicates(lab):
    class PopAnything(Workflow):
        async def execute(self, run, texts):
            return texts.pop()

    texts = ["first", "last"]
    assert await outputs(lab, [Job(PopAnything(), texts, replicate=n) for n in (1, 2)]) == ["last", "last"]
    assert texts == ["first", "last"]


async def test_a_shelved_input_is_the_same_work(lab, monkeypatch):
    monkeypatch.setattr(jobs, "BYTES_IN_MEMORY", 100)
    inputs = [[f"Łódź {number} " * 5] for number in range(5)]
    with open_input_file() as kept:
        assert await outputs(lab, [Job(Pop(), kept.put(one)) for one in inputs]) == [one[0] for one in inputs]
    assert lab.plan([Job(Pop(), one) for one in inputs]).todo == []


def test_a_plan_keeps_no_copy_of_a_text_that_its_jobs_share(lab):
    essay = "word " * 20_000
    jobs = [Job(Pop(), [essay, str(number)]) for number in range(100)]
    lab.plan(jobs[:1])
    tracemalloc.start()
    try:
        plan = lab.plan(jobs)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (len(plan.todo), held < 20 * len(essay)) == (100, True)


def test_a_full_temporary_folder_is_named():
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(AssayError, match=r"No space left on device\. TMPDIR"):
        InputFile(Full()).put("text")


async def test_an_input_that_cannot_be_copied_still_runs(lab):
    class Guarded(BaseModel):
        text: str
        _lock = PrivateAttr(default_factory=threading.Lock)

    class Read(Workflow[Guarded, str]):
        async def execute(self, run, guarded):
            return guarded.text

    assert await outputs(lab, [Job(Read(), Guarded(text="kept"))]) == ["kept"]


def test_an_input_that_can_be_read_only_once_is_refused(lab):
    class Join(Workflow[Iterable[str], str]):
        async def execute(self, run, texts):
            return "".join(texts)

    with pytest.raises(UsageError, match="Declare it as a list"):
        lab.plan([Job(Join(), ["a", "b"])])
