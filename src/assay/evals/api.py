"""Evals from Python, in one blocking call."""

import asyncio
import inspect
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar

from pydantic import ConfigDict, Field

from assay.engine.lab import Lab, Observer
from assay.engine.workflows.workflow import Run, Workflow
from assay.errors import AssayError, CostGuardError, UsageError
from assay.evals import definitions
from assay.evals.batches import Batch, agreed_cap
from assay.evals.candidates import Candidate, Outputs
from assay.evals.data.sources import Source
from assay.evals.evaluation import Eval
from assay.evals.reporting.report import Report
from assay.evals.reporting.summaries import ids_by_value
from assay.evals.samples import load_samples
from assay.evals.scoring.scores import Scorer
from assay.llm.models import Model
from assay.money import total
from assay.validation import Strict, explained

ScorerLike = str | Scorer | Callable[[Any, Any, Any], Any]


def evaluate(
    data: Source,
    candidates: Mapping[str, Any] | Iterable[Any] | Any = None,
    scorers: Sequence[ScorerLike] | ScorerLike = (),
    *,
    input: str = "input",
    target: str = "target",
    id: str | None = None,
    group: str | None = None,
    images: Sequence[str] = (),
    judge: Model | str | None = None,
    replicates: int = 1,
    until_settled: bool = False,
    seed: int = 0,
    labels: Source | None = None,
    by: Sequence[str] = (),
    lab: Lab | None = None,
    **spending: Any,
) -> Report:
    """Run what is not in the journal yet, and report. It needs no `asyncio`, and works inside a running loop too.

    A candidate is a model, a workflow such as `Ask`, a function or `Outputs`; a dict names them. A scorer is a name
    as `--score` takes it, a function or a `Scorer`. With neither, `data` is the name of an eval in evals/.
    `spending` takes the fields of `SpendingOptions`.
    """
    with explained("evaluate"):
        options = SpendingOptions(**spending)
    if lab is None:
        lab = Lab()
        weakref.finalize(lab, lab.database.close)  # The report reads outputs only when they are asked for.
    if candidates is None and not scorers and isinstance(data, str):
        defining = (input, target, id, group, images, judge, replicates, until_settled, seed, options.draw)
        if defining != ("input", "target", None, None, (), None, 1, False, 0, 0):
            raise UsageError(f"The eval '{data}' takes its fields and settings from its file. Change them there.")
        evaluation = definitions.open_eval(lab, data)
    else:
        chosen = _candidates(candidates)
        hidden = [one.source.field for one in chosen if isinstance(one.source, Outputs)]
        evaluation = Eval(
            lab,
            Path(data).stem if isinstance(data, str | Path) else "python",
            load_samples(data, input=input, target=target, id=id, group=group, hide=hidden, images=_listed(images)),
            chosen,
            definitions.build_scorers(_listed(scorers), chosen, judge, lab.project),
            replicates=replicates,
            until_settled=until_settled,
            seed=seed,
            draw=options.draw,
            input_field=input,
            target_field=target,
            data_path=Path(data).expanduser().absolute() if isinstance(data, str | Path) else None,
        )
    for field in _listed(by):
        ids_by_value(evaluation.samples, field)  # A mistake here must not wait until the money is spent.
    batch = Batch(lab, evaluation, limit=options.limit, retry_failed=options.retry_failed, batched=options.batch)
    stopped_by = None if options.dry_run else _execute(batch, options)
    report = Report(evaluation, labels=labels, by=_listed(by))
    report.estimate_usd = batch.estimate.usd
    report.cost_usd = total(result.cost_usd for result in batch.results())
    if stopped_by:
        warnings.warn(f"The eval stopped early. {stopped_by}", stacklevel=2)
        report.caveats.insert(0, str(stopped_by))
    return report


class SpendingOptions(Strict):
    """As the flags of the same names."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    max_cost: Decimal | None = Field(default=None, ge=0)
    yes: bool = False
    dry_run: bool = False
    limit: int | None = Field(default=None, ge=0)
    concurrency: int | None = None
    retry_failed: bool = False
    batch: bool = False
    draw: int = Field(default=0, ge=0)
    """Another number draws new replies, and the same number finds them again."""
    executor: Any = None
    observer: Observer | None = None

    _key_noun: ClassVar[str] = "argument"


def _candidates(given: Any) -> list[Candidate]:
    if isinstance(given, Mapping):
        return [_candidate(one, str(name)) for name, one in given.items()]
    return [_candidate(one, None) for one in _listed(given)]


def _candidate(given: Any, name: str | None) -> Candidate:
    if callable(given) and not isinstance(given, type | Workflow):
        return Candidate(name or str(getattr(given, "__name__", "function")), _calling(given))
    return Candidate.of(given, name)


def _calling(function: Callable[[Any], Any]) -> Workflow[Any, Any]:
    class Function(Workflow[Any, Any]):
        """Model calls that the function makes are not recorded or capped."""

        async def execute(self, run: Run, input: Any) -> Any:
            async def call() -> Any:
                output = await asyncio.to_thread(function, input)  # So that rows overlap while it waits.
                return await output if inspect.isawaitable(output) else output

            return await run.step("call", call)

    # A workflow's identity covers the code of its own package, which must be the function's, in a notebook too.
    Function.__module__ = getattr(getattr(function, "func", function), "__module__", None) or __name__
    return Function()


def _listed(given: Any) -> list[Any]:
    if isinstance(given, list | tuple | Iterator):
        return list(given)
    return [] if given is None else [given]


def _execute(batch: Batch, options: SpendingOptions) -> CostGuardError | None:
    """In a thread of its own, since a notebook's has a loop already. Returns the cap's error, if it was hit."""
    if not any(outline.todo for outline in batch.outlines):
        return None
    cap = options.max_cost
    if not options.yes:
        cap = agreed_cap(batch.estimate, batch.targets, cap, confirm=None, advice="Pass max_cost, or yes=True.")
    interrupted = threading.Event()

    async def run() -> AssayError | None:
        chosen = {name: getattr(options, name) for name in ("concurrency", "observer", "batch", "executor")}
        async with batch.lab.session(max_cost=cap, **chosen) as session:
            work = asyncio.create_task(batch.execute(session))
            while not (await asyncio.wait([work], timeout=0.1))[0]:
                if interrupted.is_set() and not session.interrupted:
                    session.interrupt()  # Paid requests in flight are left to land.
            work.result()
            return session.stopped_by

    with ThreadPoolExecutor(1) as thread:
        try:
            stopped_by = thread.submit(asyncio.run, run()).result()
        finally:
            interrupted.set()
    if stopped_by is None or isinstance(stopped_by, CostGuardError):
        return stopped_by
    raise stopped_by
