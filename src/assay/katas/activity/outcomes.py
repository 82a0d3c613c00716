"""How an agent worked, as sections of metrics.json."""

import math
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import Any

from assay.katas.activity.cycles import Chain, chain_of, is_refactoring, seconds
from assay.katas.activity.events import LOG_NAME, Edit, End, Event, Prediction, Subagent, SuiteRun, read_log
from assay.katas.activity.transcripts import read_events
from assay.katas.measures.sources import Language

# Subagents that leave production code and active tests alone.
_BYSTANDERS = frozenset({"explore", "plan", "test-list"})


def measure_process(run_folder: Path, language: Language) -> dict[str, dict[str, Any]]:
    """The sections `tdd` and `summary_metrics`, from activity.jsonl or else a transcript. Unobserved is None."""
    return measure_events(read_log(run_folder / LOG_NAME) or read_events(run_folder, language))


def measure_events(events: list[Event]) -> dict[str, dict[str, Any]]:
    chain = chain_of(events)
    tdd, phases = _discipline(chain), _phases(chain)
    if not _observed(events):
        tdd, phases = dict.fromkeys(tdd), dict.fromkeys(phases)
    verdicts = [event.correct for event in events if isinstance(event, Prediction)]
    ends = (event for event in events if isinstance(event, End))
    return {
        "tdd": tdd,
        "summary_metrics": {
            **phases,
            "predictions_correct": sum(verdicts) if verdicts else None,
            "predictions_total": len(verdicts) or None,
            "subagent_token_total": next(ends, End()).subagent_tokens,
        },
    }


def _observed(events: list[Event]) -> bool:
    verdicts = [event.verdict for event in events if isinstance(event, SuiteRun)]
    unseen = (event for event in events if isinstance(event, Subagent) and not event.seen)
    return (
        any(isinstance(event, End) and event.complete for event in events)
        and any(isinstance(event, Edit) for event in events)
        and verdicts.count("unknown") <= len(verdicts) / 2
        and all(is_refactoring(subagent) or subagent.name.lower() in _BYSTANDERS for subagent in unseen)
    )


def _discipline(chain: Chain) -> dict[str, float | None]:
    cycles = chain.cycles
    batches = [cycle.tests for cycle in cycles if cycle.tests]
    reds = [cycle for cycle in cycles if cycle.opening == "red"]
    test_first = sum(cycle.tests for cycle in reds) / max(1, sum(batches)) if cycles else None
    step = _mean(1 / tests for tests in batches)
    closure = _mean(cycle.closed for cycle in cycles)
    score = math.cbrt((test_first or 0) * (step or 0) * (closure or 0)) if cycles else None
    shares = {
        "test_first_rate": _mean(cycle.opening == "red" for cycle in cycles),
        "tdd_discipline": score,
        "tdd_discipline_test_first": test_first,
        "tdd_discipline_step": step,
        "tdd_discipline_closure": closure,
    }
    return {
        "cycles_total": len(cycles),
        "skip_events": sum(cycle.opening == "skip" for cycle in cycles),
        "red_batch_max": max(batches, default=None),
        "chain_deviations": len(cycles) - sum(cycle.closed for cycle in reds) + chain.breakages + chain.untested_end,
        **_rounded(shares, 4),
    }


def _phases(chain: Chain) -> dict[str, float | None]:
    test_led = [cycle for cycle in chain.cycles if cycle.opening != "code_first"]
    times = {
        "avg_cycle_seconds": _mean(seconds(cycle.began, cycle.ended) for cycle in test_led),
        "avg_red_seconds": _mean(seconds(cycle.began, cycle.opened) for cycle in test_led),
        "avg_green_seconds": _mean(cycle.green_seconds for cycle in test_led),
        "avg_refactor_seconds": _mean(chain.refactorings),
    }
    return {
        "cycle_count": len(test_led),
        "refactorings_applied": len(chain.refactorings),
        "tests_passed_immediately": sum(cycle.tests for cycle in test_led if cycle.opening == "skip"),
        **_rounded(times, 2),
    }


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _rounded(values: dict[str, float | None], digits: int) -> dict[str, float | None]:
    return {name: None if value is None else round(value, digits) for name, value in values.items()}
