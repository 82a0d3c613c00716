"""One run's metrics.json: how the run ended, and what was really measured."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from assay.config import Project
from assay.errors import AssayError
from assay.katas.agents.claims import false_claim
from assay.katas.run_folders import PENDING, RunFolder, metric_at
from assay.katas.study.glossary import RENAMED
from assay.services import maker_of
from assay.study.design import is_number
from assay.study.source import UNFINISHED, model_named

_TOP = ("kata", "workflow", "model", "cli_model", "thinking", "duration_seconds", "analyze_status")
SECTION_PREFIXES = {
    "run_status": "",
    "summary_metrics": "",
    "final_metrics": "",
    "tdd": "",  # After those, so that what is measured again wins over an older value of the same name.
    "coverage": "coverage_",
    "clean_code": "cc_",
    "code_smells": "smell_",
}

_IN_TIME = ("ok", "completed")
_OVER_BUDGET = ("timeout", "timeout-killed", "memory-limit", "output-limit", "turn-limit")
_CUT_OFF = ("rate-limited", "transient-api-error", "quota-exhausted", "pi-retries-exhausted")
_TOKENS = {"input": "uncached", "output": "output", "cache_read": "cache_read", "cache_write": "cache_write"}

_LINTED = ("mccabe_", "cognitive_", "smell_")
_FUNCTION_LENGTHS = ("cc_longest_function", "cc_avg_loc_per_function", "cc_median_loc_per_function")
# Older runs hold 0 where nothing was measured. A 0 in the key shows that all of these were not.
_UNMEASURED_IF_ZERO = {
    "code_mass": ("code_mass", "lines_of_code", "cc_", *_LINTED),
    "mccabe_max": _LINTED,
    "cc_functions": _FUNCTION_LENGTHS,
    "verification_total": ("verification_",),
    "coverage_statements_pct": ("coverage_",),
    "context_utilization_pct": ("context_utilization_pct", "tests_passed_immediately"),
    **{name: (name,) for name in ("total_tokens", "cost_usd")},
    **{f"avg_{phase}_seconds": (f"avg_{phase}_seconds",) for phase in ("cycle", "red", "green", "refactor")},
}


class RunNames(NamedTuple):
    """What matches a run to a cell."""

    kata: str
    workflow: str
    model: str


@dataclass(frozen=True)
class RunMetrics:
    """A run folder, with its metrics.json as it is stored."""

    folder: Path
    document: Mapping[str, Any]

    @property
    def names(self) -> RunNames:
        return RunNames(*(str(self.document.get(key)) for key in RunNames._fields))

    @property
    def ours(self) -> bool:
        return "assay" in self.document

    @property
    def exit_reason(self) -> str:
        return str(self.at("run_status.exit_reason") or "")

    @property
    def awaits_analysis(self) -> bool:
        return self.document.get("analyze_status") == PENDING and isinstance(self.at("assay.replicate"), int)

    @property
    def left_out(self) -> str | None:
        """Meeting a limit is the agent's own result, and so is a crash once it has begun to work."""
        if self.exit_reason in {"", "unknown"} or self.awaits_analysis:
            return UNFINISHED
        # A run that assay made has another reason if it never began.
        began = self.at("assay.run_id") or self.stored.get("total_tokens") or self.stored.get("code_mass")
        crashed_at_work = began and self.exit_reason.startswith("error-")
        return None if crashed_at_work or self.exit_reason in _IN_TIME + _OVER_BUDGET else self.exit_reason

    @property
    def ended(self) -> datetime | None:
        with suppress(ValueError):
            moment = datetime.fromisoformat(str(self.document.get("ended_at") or self.document.get("started_at")))
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        return None

    @cached_property
    def stored(self) -> dict[str, Any]:
        """Its values by outcome name, just as they are in the file."""
        values = {key: self.document.get(key) for key in _TOP} | dict(self._in_sections())
        for new, old in RENAMED.items():
            values[new] = values[old] = next((values[key] for key in (old, new, f"cc_{new}") if key in values), None)
        return values | {"completed_within_budget": self.exit_reason not in _OVER_BUDGET + _CUT_OFF}

    @cached_property
    def measured(self) -> dict[str, Any]:
        """As `stored`, but with None for the zeros that other pipelines write where they measured nothing."""
        zeros = () if self.ours else (names for key, names in _UNMEASURED_IF_ZERO.items() if self.stored.get(key) == 0)
        blank = tuple(name for names in zeros for name in names)
        values = {key: None if RENAMED.get(key, key).startswith(blank) else value for key, value in self.stored.items()}
        return values | {"completed_within_budget": self.exit_reason in _IN_TIME}

    @property
    def closing_message(self) -> str:
        """Runs from before assay kept it have only the end of their log."""
        kept = self.at("assay.closing_message")
        return kept if isinstance(kept, str) else RunFolder(self.folder).end_of_log

    @property
    def false_claim(self) -> str | None:
        share, own = self.measured.get("verification_pct"), self.stored.get("tests_passing")
        hidden = share >= 1 if is_number(share) else None
        return false_claim(self.closing_message, hidden_tests_pass=hidden, own_tests_pass=own)

    def cost(self, project: Project) -> object:
        """The recorded cost, or else its `tokens` at the model's price. A bare total cannot be priced."""
        if (recorded := self.measured.get("cost_usd")) is not None:
            return recorded
        tokens = {field: n for kind, field in _TOKENS.items() if isinstance(n := self.at(f"tokens.{kind}"), int)}
        if not (any(tokens.values()) and is_model(project, self.names.model)):
            return None
        from assay.llm.messages import Usage
        from assay.llm.models import Catalog

        try:
            price = Catalog(project).resolve(model_named(project, self.names.model)).price
        except AssayError:  # A run outlives its model's file and settings.
            return None
        return float(price.cost_of_many(Usage(**tokens))) if price else None

    def at(self, path: str) -> Any:
        return metric_at(self.document, path)

    def _in_sections(self) -> Iterator[tuple[str, Any]]:
        for section, prefix in SECTION_PREFIXES.items():
            if isinstance(values := self.document.get(section), dict):
                yield from ((prefix + key, value) for key, value in values.items())


def is_model(project: Project, name: str) -> bool:
    """Whether the name is in [study.models], or has one of the forms that other commands take."""
    if name in project.settings.study.models:
        return True
    from assay.llm.providers.capabilities import CLAUDE_ALIASES

    bare = name.partition("@")[0]
    has_a_provider = "/" in bare or bare.startswith("claude-") or maker_of(bare) is not None
    return has_a_provider or bare in {"local", *CLAUDE_ALIASES, *project.settings.aliases}
