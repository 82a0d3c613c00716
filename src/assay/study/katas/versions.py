"""Runs with the same names need not have had the same workflow, kata or analyser."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from assay.study.katas.metrics import Metrics

_UNKNOWN = "not assay's"


def mixtures(runs: Sequence[Metrics]) -> Iterator[str]:
    """What one cell's runs differ in. Names that a study pools on purpose are each held against themselves."""
    for what, parts in {"workflow": ["workflow"], "kata": ["kata", "prompt"]}.items():
        versions: dict[str, Counter[str]] = defaultdict(Counter)
        for part in parts:
            for run in runs:
                if version := run.at(f"assay.hashes.{part}"):
                    versions[f"{run.document.get(what)} {part}"][str(version)] += 1
        if mixed := next((counts for counts in versions.values() if len(counts) > 1), None):
            yield f"versions of its {what} ({_tally(mixed)})"


def analysers(runs: Sequence[Metrics]) -> str | None:
    """A tally, if there is more than one."""
    counts = Counter(str(run.at("assay.hashes.analyser") or _UNKNOWN) for run in runs)
    return _tally(counts) if len(counts) > 1 else None


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{n} × {name if name == _UNKNOWN else name[:8]}" for name, n in counts.most_common())
