from rover import Grid, Rover, drive

GRID = Grid(9, 9)


def test_it_moves_forward_and_back() -> None:
    assert drive(Rover(4, 4, "N"), GRID, "F") == Rover(4, 5, "N")
    assert drive(Rover(4, 4, "E"), GRID, "B") == Rover(3, 4, "E")


def test_it_turns_on_the_spot() -> None:
    assert drive(Rover(4, 4, "N"), GRID, "L") == Rover(4, 4, "W")
    assert drive(Rover(4, 4, "S"), GRID, "R") == Rover(4, 4, "W")


def test_the_grid_wraps_around() -> None:
    assert drive(Rover(8, 4, "E"), GRID, "F") == Rover(0, 4, "E")
    assert drive(Rover(4, 0, "N"), GRID, "B") == Rover(4, 8, "N")


def test_it_stops_short_of_an_obstacle() -> None:
    assert drive(Rover(4, 4, "N"), Grid(9, 9, [(4, 6)]), "FFRF") == Rover(4, 5, "N", blocked=True)
