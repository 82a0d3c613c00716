"""Everything that a command prints. No text that passes here can act as markup or as an escape sequence."""

import dataclasses
import json
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from assay.text import printable

Style = Literal["bold", "dim", "red", "green", "yellow"]

_ANSI: dict[Style, int] = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}


class Output:
    def __init__(self, *, json: bool) -> None:
        self.json = json
        self.shared = False
        """Another program has stdout, and the terminal."""
        self._documented = False

    @property
    def is_terminal(self) -> bool:
        """Whether what is said goes to a person, and not to a pipe or a file."""
        return (sys.stderr if self.json or self.shared else sys.stdout).isatty()

    def say(self, text: str = "", style: Style | None = None) -> None:
        """For people. With `--json` it goes to stderr, and stdout holds the document alone."""
        self._print(text, style, to_stderr=self.json or self.shared)

    def warn(self, text: str, style: Style | None = "yellow") -> None:
        self._print(text, style, to_stderr=True)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
        """Never wrapped or cut, so that ids can be copied. A heading that starts with `>` aligns right."""
        cells = [
            [name.lstrip(">") for name in header],
            *([" ".join(printable(str(cell)).split()) for cell in row] for row in rows),
        ]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for number, row in enumerate(cells):
            padded = (
                cell.rjust(width) if name.startswith(">") else cell.ljust(width)
                for cell, width, name in zip(row, widths, header, strict=True)
            )
            self.say(indent + "  ".join(padded).rstrip(), None if number else "dim")

    def document(self, value: Any) -> None:
        if self.json:
            self._documented = True
            print(json.dumps(value, indent=2, default=as_json))

    def data(self, text: str) -> None:
        """An export. A pipe gets it exactly, and a terminal gets it made safe."""
        sys.stdout.write(printable(text) if sys.stdout.isatty() else text)

    def fail(self, message: str, exit_code: int) -> int:
        self.warn(f"Error: {message}", "red")
        if not self._documented:
            self.document({"error": message})
        return exit_code

    def _print(self, text: str, style: Style | None, *, to_stderr: bool) -> None:
        stream = sys.stderr if to_stderr else sys.stdout
        line = printable(text)
        if style and stream.isatty() and not os.environ.get("NO_COLOR"):
            line = f"\x1b[{_ANSI[style]}m{line}\x1b[0m"
        with suppress(OSError):  # A closed pipe or terminal must not cost the replies in flight.
            print(line, file=stream, flush=True)


def percent(share: float | None, *, signed: bool = False) -> str:
    return "–" if share is None else f"{share:+.0%}" if signed else f"{share:.0%}"


def as_json(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, datetime):
        return value.isoformat()
    return vars(value) if dataclasses.is_dataclass(value) else str(value)
