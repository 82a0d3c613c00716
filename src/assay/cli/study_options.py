"""The options that several `assay study` commands take."""

from dataclasses import dataclass
from typing import Annotated, Literal

from typer import Argument, Option

Rq = Annotated[str, Argument(metavar="RQ", help="A study's id, or its folder.")]
Shards = Annotated[int | None, Option(min=1, metavar="N", help="Runs at once. By default 5.")]
Detach = Annotated[bool, Option("--detach", help="Run in the background, and return once work has begun.")]
Rule = Annotated[
    Literal["corrected", "one-sigma"] | None,
    Option(help="What a finding needs: 1σ and a corrected test (the default), or 1σ alone. The file remembers it."),
]


@dataclass(frozen=True)
class Counting:
    count_all: Annotated[
        bool | None,
        Option("--count-all/--no-count-all", help="Count every matched run, broken ones too, with its stored values."),
    ] = None
    ignore_faults: Annotated[
        bool, Option("--ignore-faults", help="Go on in spite of suspected faults in the measuring pipeline.")
    ] = False
