import json
import sys
from dataclasses import asdict

from rover import Grid, Rover, drive

if __name__ == "__main__":
    mission = json.load(sys.stdin)
    grid = Grid(mission["width"], mission["height"], {(x, y) for x, y in mission["obstacles"]})
    rover = Rover(mission["x"], mission["y"], mission["heading"])
    json.dump(asdict(drive(rover, grid, mission["commands"])), sys.stdout)
