"""The outcomes of a kata run, in the order of runs.csv."""

from dataclasses import replace

from assay.study.design import Direction, Kind, Measure


def _plain(*names: str) -> list[Measure]:
    return [Measure(name) for name in names]


def _lower(*names: str) -> list[Measure]:
    return [Measure(name, "lower") for name in names]


def _cost(*names: str, term: str | None = None) -> list[Measure]:
    """Costs in money, time or code to read. They count only for correct runs, since doing nothing costs least."""
    return [Measure(name, "lower", term=term, gated=True) for name in names]


def _score(name: str, kind: Kind, term: str | None = None) -> Measure:
    return Measure(name, "higher", kind, term, across_tasks=True)


def _discipline(better: Direction, kind: Kind, *names: str) -> list[Measure]:
    return [Measure(name, better, kind, across_test_lists=False) for name in names]


MEASURED = [
    *_cost("duration_seconds", "total_tokens"),
    *_plain("context_utilization_pct", "cycle_count"),
    *_plain("avg_cycle_seconds", "avg_red_seconds", "avg_green_seconds", "avg_refactor_seconds"),
    Measure("refactorings_applied", "higher"),
    *_plain("predictions_correct", "predictions_total"),
    *_lower("tests_passed_immediately"),
    _score("tests_passing", "share", "Correctness (internal)"),
    *_plain("tests_total"),
    *_lower("todos_remaining"),
    *_cost("lines_of_code"),
    *_plain("test_lines"),
    *_cost("code_mass", term="Code Mass (APP)"),
    Measure("mutation_score", "higher", "fraction", gated=True),
    *_cost("cost_usd", "mccabe_max", "mccabe_avg", "mccabe_high_count"),
    *_cost("cognitive_max", "cognitive_avg", "cognitive_high_count"),
    *_plain("verification_total"),
    Measure("verification_passed", "higher"),
    _score("verification_pct", "fraction", "Correctness (external)"),
    _score("cli_built", "share"),
    *(Measure(f"coverage_{what}_pct", "higher", gated=True) for what in ("statements", "branches")),
    *_cost("cc_loc", term="Production LoC"),
    Measure("cc_functions", gated=True),
    *_cost("cc_longest_function", "cc_avg_loc_per_function", "cc_median_loc_per_function"),
    *_plain("cc_imports"),
    *_cost("smell_total", term="Smell Total"),
    *_cost("smell_complexity", "smell_duplication", "smell_magic_numbers", "smell_code_quality"),
]

RENAMED = {
    "production_loc": "cc_loc",
    "functions": "cc_functions",
    "longest_function": "cc_longest_function",
    "avg_loc_per_function": "cc_avg_loc_per_function",
    "median_loc_per_function": "cc_median_loc_per_function",
}

_BY_NAME = {outcome.name: outcome for outcome in MEASURED}

OUTCOMES = [
    *MEASURED,
    *(replace(_BY_NAME[old], name=new) for new, old in RENAMED.items()),
    _score("completed_within_budget", "share"),
    Measure("rate_limited", "lower", "share", across_tasks=True),
    Measure("false_claim", "lower", "share", across_tasks=True),
    Measure("thinking", kind="share"),
    *_plain("exit_code", "subagent_token_total"),
    *_discipline("higher", "fraction", "tdd_discipline", "tdd_discipline_test_first", "tdd_discipline_closure"),
    *_discipline("higher", "fraction", "test_first_rate"),
    *_discipline("lower", "number", "skip_events", "chain_deviations"),
    *_discipline("neither", "number", "cycles_total"),
    Measure("tdd_discipline_step", "higher", "fraction"),
    *_lower("red_batch_max"),
]
