"""Code smells. Each rule yields the nodes of one file that show it."""

from collections.abc import Callable, Iterable, Sequence

from assay.katas.measures.smells import complexity, duplication, leftovers, numbers, verbosity
from assay.katas.measures.trees import Node

Rule = Callable[[Node], Iterable[Node]]

RULES: dict[str, list[Rule]] = {
    "complexity": [
        complexity.hard_functions,
        complexity.deep_blocks,
        complexity.long_functions,
        complexity.long_parameter_lists,
        complexity.nested_switches,
    ],
    "duplication": [duplication.repeated_strings, duplication.duplicate_branches, duplication.identical_functions],
    "magic_numbers": [numbers.magic_numbers],
    "code_quality": [
        verbosity.collapsible_ifs,
        verbosity.redundant_jumps,
        verbosity.redundant_booleans,
        verbosity.useless_catches,
        verbosity.returned_variables,
        verbosity.branching_boolean_returns,
        leftovers.gratuitous_conditions,
        leftovers.unused_collections,
        leftovers.unreachable_code,
    ],
}


def count_smells(roots: Sequence[Node]) -> dict[str, int]:
    counts = {kind: sum(1 for rule in rules for root in roots for _ in rule(root)) for kind, rules in RULES.items()}
    return {"total": sum(counts.values()), **counts}
