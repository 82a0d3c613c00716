"""Measures a run's folder, as the run ends or at any time after: its code, its process, its tokens and its cost."""

import ast
import asyncio
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from importlib.metadata import version
from pathlib import Path

from assay.engine.fingerprint import syntax_of
from assay.errors import UsageError
from assay.files import write_text
from assay.gateway.relay import Charge
from assay.hashing import digest
from assay.katas.activity.tdd import measure_process
from assay.katas.activity.transcripts import Bill, read_transcript
from assay.katas.checking import check
from assay.katas.kata import Kata
from assay.katas.measures.summary import measure_code
from assay.katas.run_folders import MetricsJson, RunFolder, merged
from assay.katas.sandbox.commands import Sandbox
from assay.llm.messages import Usage
from assay.llm.models import Catalog, Model, Target
from assay.money import total

_ANALYSER = ("activity", "checking", "measures")
_GRAMMARS = ("tree-sitter-python", "tree-sitter-typescript")
# Code that was only rearranged keeps the hash that it was released with, so that its runs need no new analysis.
_SAME_FIGURES_AS = {"21101e243a1337b08a5f3c0eebc11df8": "662bb03b9cf9ef9b6e8e83a855f183bb"}


async def analyse(sandbox: Sandbox, kata: Kata, folder: RunFolder, *, mutation: bool, memory_mb: int) -> MetricsJson:
    """The changes to its metrics.json. The report is written beside that."""
    checked = await check(sandbox, kata, folder.path, mutation=mutation, memory_mb=memory_mb)
    write_text(folder.path / "analysis-report.md", checked.report)
    code = await asyncio.to_thread(measure_code, folder.path, kata.language)
    process = await asyncio.to_thread(measure_process, folder.path, kata.language)
    ours = {"mutation": mutation, "hashes": {"analyser": analyser_hash(), "kata": kata.hash}}
    return merged({"analyze_status": checked.status, "assay": ours}, process, code, checked.sections)


@cache
def analyser_hash() -> str:
    """Of the code that measures, whatever its comments, layout and imports, and of the grammars that it reads with."""
    files = sorted(path for name in _ANALYSER for path in (Path(__file__).parent / name).rglob("*") if path.is_file())
    texts = ((path.suffix, path.read_text(encoding="utf-8")) for path in files if "__pycache__" not in path.parts)
    code = [_definitions(text) if suffix == ".py" else text for suffix, text in texts]
    computed = digest(code, [version(name) for name in _GRAMMARS])
    return _SAME_FIGURES_AS.get(computed, computed)


def _definitions(source: str) -> object:
    return syntax_of([node for node in ast.parse(source).body if not isinstance(node, ast.Import | ast.ImportFrom)])


def usage_from_gateway(charges: Sequence[Charge], context: int | None) -> MetricsJson:
    usages = [charge.usage for charge in charges if charge.usage]
    counted = len(usages) == len(charges)
    peak = max((usage.input for usage in usages), default=None)
    cost = total(charge.cost for charge in charges)
    sections = _sections(usages if counted else None, None if cost is None else float(cost), peak, context)
    return sections | {"assay": {"tokens_from": "gateway", "requests": len(charges)}}


def usage_from_transcript(folder: Path, catalog: Catalog, model: str) -> MetricsJson | None:
    """The cost is at list prices, or failing those the harness's own figure. `model` is for tokens that name none."""
    if not (used := read_transcript(folder)).bills:
        return None
    targets = {name: _target(catalog, name or model) for name in {bill.model for bill in used.bills}}
    cost = total(_cost(bill, targets[bill.model]) for bill in used.bills)
    context = max((target.context or 0 for target in targets.values() if target), default=0)
    dollars = used.reported_cost if cost is None else float(cost)
    sections = _sections([bill.usage for bill in used.bills], dollars, used.peak_prompt_tokens, context)
    return sections | {"assay": {"tokens_from": "transcript", "subagents_uncounted": used.subagent_tokens is None}}


def _cost(bill: Bill, target: Target | None) -> Decimal | None:
    if target is None or target.price is None:
        return None
    return target.price.cost(bill.usage) if bill.one_request else target.price.cost_of_many(bill.usage)


def _sections(usages: Sequence[Usage] | None, cost: float | None, peak: int | None, context: int | None) -> MetricsJson:
    tokens = None
    if usages is not None:
        tokens = {
            "input": sum(usage.uncached for usage in usages),
            "output": sum(usage.output for usage in usages),
            "cache_read": sum(usage.cache_read for usage in usages),
            "cache_write": sum(usage.cache_write + usage.cache_write_1h for usage in usages),
        }
    return {
        "tokens": tokens,
        "summary_metrics": {
            "total_tokens": tokens and sum(tokens.values()),
            "context_utilization_pct": round(100 * peak / context, 1) if peak and context else None,
        },
        "final_metrics": {"cost_usd": cost},
    }


def _target(catalog: Catalog, name: str) -> Target | None:
    with suppress(UsageError, ValueError):
        return catalog.resolve(Model(name))
    return None


UNKNOWN_USAGE = _sections(None, None, None, None)
