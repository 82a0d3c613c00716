"""The names that fan-outs and iterates gave to source ids, so that people can use them too."""

from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import insert, select

from assay.engine.lab import Lab
from assay.errors import expand_id
from assay.versus.standings import Standings
from assay.versus.tables import variant_names


class Names:
    def __init__(self, lab: Lab, standings: Standings) -> None:
        self._lab = lab
        self._standings = standings
        canonical = standings.contestant_of | standings.judge_of
        with lab.database.read() as connection:
            rows = connection.execute(select(variant_names).order_by(variant_names.c.serial)).all()
        named = [(canonical[row.source_id], row) for row in rows if row.source_id in canonical]
        # A name that was used again means its newest contestant, and the older one goes by its id.
        self._contestants = {row.name: source for source, row in named if source in standings.contestant_of}
        judges = {row.name: source for source, row in named if source in standings.judge_of}
        self.of: Mapping[str, str] = {
            source: name for group in (self._contestants, judges) for name, source in group.items()
        }
        self.baselines: Sequence[str] = [source for source, row in named if row.is_baseline]

    def contestant(self, given: str, also: Iterable[str] = ()) -> str:
        """The contestant that an id, a prefix of one, a model's alias or a variant's name means."""
        known = self._contestants | self._standings.contestant_of | {name: name for name in also}
        return known[
            expand_id("contestant", given if given in known else self._lab.catalog.without_alias(given), known)
        ]


def remember(lab: Lab, variants: Iterable[tuple[str, str, bool]]) -> None:
    """Each is (source id, name, whether it is the baseline)."""
    rows = [{"source_id": source, "name": name, "is_baseline": is_baseline} for source, name, is_baseline in variants]
    with lab.database.transaction() as connection:
        connection.execute(insert(variant_names), rows)
