"""The bar that a terminal gets, with spend and time left."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal

from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from assay.money import dollars


@contextmanager
def progress_bar(title: str, total: int, state: Callable[[], tuple[int, Decimal | None]]) -> Iterator[None]:
    """`state` gives the number of runs that have ended, and the spend so far."""

    class Bar(Progress):
        def get_renderables(self) -> Iterable[RenderableType]:
            ended, spent = state()
            for task in self.task_ids:
                self.update(task, completed=ended, spent=dollars(spent))
            return super().get_renderables()

    with Bar(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("spent {task.fields[spent]}, time left"),
        TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        refresh_per_second=4,
        speed_estimate_period=3600,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        bar.add_task(title, total=total, spent="")
        yield
