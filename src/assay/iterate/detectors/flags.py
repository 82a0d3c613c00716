"""What a detector reports, and how much each kind matters."""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

from assay.engine.journal.traces import Exchange


class Kind(StrEnum):
    TRUNCATION = "truncation"
    EMPTY_OUTPUT = "empty_output"
    UNPARSED_OUTPUT = "unparsed_output"
    CONTEXT_OVERFLOW = "context_overflow"
    CRASH = "crash"
    ERROR = "error"
    REFUSAL = "refusal"
    SOURCE_SPECULATION = "source_speculation"
    TOOL_LOOP = "tool_loop"
    IGNORED_RESEARCH = "ignored_research"
    UNDONE_EDIT = "undone_edit"
    DUPLICATE_CRITIQUES = "duplicate_critiques"
    IDLE_EDIT = "idle_edit"
    LENGTH_MISS = "length_miss"
    COST_OUTLIER = "cost_outlier"
    TOOL_ERROR = "tool_error"
    MISSING_TAGS = "missing_tags"
    ORDER_DEPENDENCE = "order_dependence"


_FAILURE = 5
_BY_SEVERITY = {
    _FAILURE: (Kind.TRUNCATION, Kind.EMPTY_OUTPUT, Kind.UNPARSED_OUTPUT, Kind.CONTEXT_OVERFLOW, Kind.CRASH),
    4: (Kind.ERROR, Kind.REFUSAL, Kind.SOURCE_SPECULATION),
    3: (Kind.TOOL_LOOP, Kind.IGNORED_RESEARCH, Kind.UNDONE_EDIT),
    2: (Kind.DUPLICATE_CRITIQUES, Kind.IDLE_EDIT, Kind.LENGTH_MISS, Kind.COST_OUTLIER),
    1: (Kind.TOOL_ERROR, Kind.MISSING_TAGS, Kind.ORDER_DEPENDENCE),
}
_SEVERITY = {kind: severity for severity, kinds in _BY_SEVERITY.items() for kind in kinds}


@dataclass(frozen=True)
class Flag:
    kind: Kind
    problem: str
    quotation: str = ""
    exchange_id: str | None = None
    step: str | None = None
    wasted_usd: Decimal | None = None
    """What the exchange cost, where it bought nothing."""

    @classmethod
    def on(cls, exchange: Exchange, kind: Kind, problem: str, quotation: str, *, wasted: bool = False) -> "Flag":
        return cls(kind, problem, quotation, exchange.id, exchange.step, exchange.full_cost_usd if wasted else None)

    @property
    def severity(self) -> int:
        """From 1 to 5."""
        return _SEVERITY[self.kind]

    @property
    def is_failure(self) -> bool:
        """Something plainly broke, and one case proves it. Any other flag is a reason to look."""
        return self.severity == _FAILURE
