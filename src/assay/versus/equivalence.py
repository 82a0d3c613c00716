"""Telling when two configurations are one contestant, or one judge.

A change to the code gives a new hash even if it changes nothing that matters. Two names are taken
for one when they have the same settings, have done some of the same work, and made the same
exchanges with the same result wherever they did.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple


class Work(NamedTuple):
    name: str
    settings_hash: str
    item: Hashable
    result: Hashable


def canonical_names(works: Iterable[Work]) -> dict[str, str]:
    """For each name, the oldest name that is the same thing. Give the works oldest first."""
    results: dict[str, dict[Hashable, set[Hashable]]] = defaultdict(lambda: defaultdict(set))
    settings = {}
    for work in works:
        results[work.name][work.item].add(work.result)
        settings[work.name] = work.settings_hash

    canonical: dict[str, str] = {}
    groups: dict[str, dict[Hashable, set[Hashable]]] = {}
    for name, own in results.items():
        same = (other for other, theirs in groups.items() if settings[other] == settings[name] and _agree(own, theirs))
        canonical[name] = next(same, name)
        groups[canonical[name]] = {**own, **groups.get(canonical[name], {})}
    return canonical


def _agree(own: dict[Hashable, set[Hashable]], theirs: dict[Hashable, set[Hashable]]) -> bool:
    # An item has several results if it was retried; one in common is enough.
    shared = own.keys() & theirs.keys()
    return bool(shared) and all(own[item] & theirs[item] for item in shared)
