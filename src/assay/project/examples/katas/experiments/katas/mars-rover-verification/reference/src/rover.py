from collections.abc import Collection
from dataclasses import dataclass, replace

HEADINGS = "NESW"
AHEAD = {"N": (0, 1), "E": (1, 0), "S": (0, -1), "W": (-1, 0)}
TURNS = {"L": -1, "R": 1}
MOVES = {"F": 1, "B": -1}


@dataclass(frozen=True)
class Grid:
    width: int
    height: int
    obstacles: Collection[tuple[int, int]] = ()


@dataclass(frozen=True)
class Rover:
    x: int
    y: int
    heading: str
    blocked: bool = False


def drive(rover: Rover, grid: Grid, commands: str) -> Rover:
    for command in commands:
        rover = _turn(rover, TURNS[command]) if command in TURNS else _move(rover, grid, MOVES[command])
        if rover.blocked:
            break
    return rover


def _turn(rover: Rover, quarters: int) -> Rover:
    return replace(rover, heading=HEADINGS[(HEADINGS.index(rover.heading) + quarters) % len(HEADINGS)])


def _move(rover: Rover, grid: Grid, squares: int) -> Rover:
    dx, dy = AHEAD[rover.heading]
    x, y = (rover.x + dx * squares) % grid.width, (rover.y + dy * squares) % grid.height
    return replace(rover, blocked=True) if (x, y) in grid.obstacles else replace(rover, x=x, y=y)
