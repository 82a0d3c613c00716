"""The file that keeps the labels which a user gives on the web page."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from assay.evals.data.fields import Row
from assay.evals.data.sources import read_rows
from assay.evals.exports import write_rows
from assay.files import read_text
from assay.llm.messages import Json

_ONE_WRITER = threading.Lock()


@dataclass(frozen=True)
class LabelFile:
    """JSON Lines, with a row for each item that has a label."""

    path: Path
    fields: tuple[str, ...]
    """Those that every row has."""
    item_of: Callable[[Row], str]

    def rows(self) -> dict[str, Row]:
        """By item, oldest first. A file that is missing or emptied has none."""
        has_rows = self.path.exists() and read_text(self.path).strip()
        return {self.item_of(row): row for row in read_rows(self.path, self.fields)} if has_rows else {}

    def put(self, item: str, values: Json) -> None:
        """A second label for an item replaces the first."""
        with _ONE_WRITER:
            write_rows(self.path, [*(row.values for other, row in self.rows().items() if other != item), values])
