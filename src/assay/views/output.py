"""Everything that a command prints. No text that passes here can act as markup or as an escape sequence."""

import dataclasses
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from assay.text import printable

Style = Literal["bold", "dim", "red", "green", "yellow"]

_ANSI: dict[Style, int] = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}


class Output:
    def __init__(self, *, json: bool) -> None:
        self.json = json
        self.shared = False
        """Another program has stdout, and the terminal."""
        self.show_answer: Callable[[], None] | None = None
        self.next_step = ""
        """What to do next, ending in a command that works when pasted. Only a terminal gets these two."""
        self._documented = False

    @property
    def is_terminal(self) -> bool:
        """Whether what is said goes to a person, and not to a pipe or a file."""
        return (sys.stderr if self.json or self.shared else sys.stdout).isatty()

    def say(self, text: str = "", style: Style | None = None, *, verbatim: bool = False) -> None:
        """For people. With `--json` it goes to stderr, and stdout holds the document alone."""
        self._print(text, style, to_stderr=self.json or self.shared, verbatim=verbatim)

    def warn(self, text: str, style: Style | None = "yellow") -> None:
        self._print(text, style, to_stderr=True, verbatim=False)

    def path(self, path: Path) -> str:
        """As short as it can be for a terminal, and as it is for a pipe."""
        from assay.files import nearby

        return str(nearby(path) if self.is_terminal else path)

    def suggest(self, step: str) -> None:
        """A pipe gets each suggestion where it is made. A terminal gets only the latest, as its last line."""
        if self.is_terminal:
            self.next_step = step.strip()
        else:
            self.say(step)

    def finish(self) -> None:
        """Ends a command at a terminal with its answer and its next step."""
        if self.is_terminal and self.show_answer:
            self.show_answer()
        if self.is_terminal and self.next_step:
            self.say(self.next_step, "dim")
        self.show_answer, self.next_step = None, ""

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
        """A heading that starts with `>` aligns right. A pipe gets one line for each row, however long."""
        figures = [name.startswith(">") for name in header]
        cells = [
            [printable(name.lstrip(">")) for name in header],
            *([" ".join(printable(str(cell)).split()) for cell in row] for row in rows),
        ]
        if self.is_terminal:
            from assay.views.layout import fitted_table

            for line, is_heading in fitted_table(cells, figures, shutil.get_terminal_size().columns - len(indent)):
                self.say((indent + line).rstrip(), "dim" if is_heading else None, verbatim=True)
            return
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            padded = (
                cell.rjust(width) if is_figure else cell.ljust(width)
                for cell, width, is_figure in zip(row, widths, figures, strict=True)
            )
            self.say(indent + "  ".join(padded).rstrip())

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

    def _print(self, text: str, style: Style | None, *, to_stderr: bool, verbatim: bool) -> None:
        stream = sys.stderr if to_stderr else sys.stdout
        line = printable(text)
        if stream.isatty() and not verbatim:
            from assay.views.layout import wrapped

            line = wrapped(line, shutil.get_terminal_size().columns)
        if style and stream.isatty() and not os.environ.get("NO_COLOR"):
            line = f"\x1b[{_ANSI[style]}m{line}\x1b[0m"
        with suppress(OSError):  # A closed pipe or terminal must not cost the replies in flight.
            print(line, file=stream, flush=True)


def as_json(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, datetime):
        return value.isoformat()
    return vars(value) if dataclasses.is_dataclass(value) else str(value)
