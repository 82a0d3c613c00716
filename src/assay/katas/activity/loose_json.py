"""JSON that another program wrote, in which any field may be missing or of the wrong type."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from typing import Any

from assay.katas.measures.sources import open_regular

_MAX_BYTES = 200_000_000


@dataclass(frozen=True)
class LooseJson:
    """A JSON value whose accessors never raise: what is not there is empty, 0 or None."""

    value: Any = None

    def __getitem__(self, names: str | tuple[str, ...]) -> "LooseJson":
        """The field with that name, or with the first of several that is there."""
        fields = self.value if isinstance(self.value, dict) else {}
        found = (fields.get(name) for name in ((names,) if isinstance(names, str) else names))
        return LooseJson(next((value for value in found if value is not None), None))

    def __iter__(self) -> Iterator["LooseJson"]:
        return map(LooseJson, self.value if isinstance(self.value, list) else ())

    def __bool__(self) -> bool:
        return self.value is not None and self.value is not False

    @property
    def names(self) -> list[str]:
        return list(self.value) if isinstance(self.value, dict) else []

    @property
    def text(self) -> str:
        # JSON can hold half a surrogate pair, which UTF-8 cannot.
        return self.value.encode(errors="replace").decode() if isinstance(self.value, str) else ""

    @property
    def prose(self) -> str:
        """A string, or the text in a list of content blocks."""
        return self.text or "\n".join(block["text"].text for block in self if block["type"].text == "text")

    @property
    def number(self) -> float | None:
        with suppress(OverflowError):
            if type(self.value) in {int, float} and math.isfinite(self.value):
                return float(self.value)
        return None

    @property
    def count(self) -> int:
        return max(0, int(self.number or 0))

    @property
    def moment(self) -> float | None:
        """Seconds since 1970, from an ISO date or from milliseconds."""
        with suppress(ValueError):
            parsed = datetime.fromisoformat(self.text)
            return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
        return None if self.number is None else self.number / 1000


def decode(text: str) -> LooseJson:
    try:
        return LooseJson(json.loads(text))
    except (ValueError, RecursionError):
        return LooseJson()


def loose_lines(path: Path) -> Iterator[LooseJson]:
    """Lines that are not JSON objects, such as a last one that was cut off, are passed over."""
    with suppress(OSError), open_regular(path) or BytesIO() as file:
        while line := file.readline(_MAX_BYTES):
            if (record := decode(line.decode("utf-8-sig", errors="replace"))).names:
                yield record


def whole_text(path: Path) -> str:
    with suppress(OSError), open_regular(path) or BytesIO() as file:
        return file.read(_MAX_BYTES).decode(errors="replace")
    return ""
