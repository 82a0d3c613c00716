"""Which steps run side by side, so that a branch knows which of them its fork cannot affect.

Each part of a `run.gather` is a lane. A lane's path is a list of [which gather, which part].
"""

from contextvars import ContextVar
from dataclasses import dataclass, field

LanePath = list[list[int]]


@dataclass
class Lane:
    path: LanePath = field(default_factory=list)
    gathers: int = 0

    def split(self, parts: int) -> list["Lane"]:
        self.gathers += 1
        return [Lane([*self.path, [self.gathers, part]]) for part in range(parts)]


current: ContextVar[Lane] = ContextVar("lane")


def side_by_side(one: LanePath, other: LanePath) -> bool:
    parting = next(((ours, theirs) for ours, theirs in zip(one, other, strict=False) if ours != theirs), None)
    return parting is not None and parting[0][0] == parting[1][0]
