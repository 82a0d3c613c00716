import { expect, it } from "vitest";
import { type Cell, nextGeneration } from "./game-of-life.js";

const next = (...cells: Cell[]) => nextGeneration(cells).map(String).sort();

it("lets lonely cells die", () => {
  expect(next([4, 4], [5, 4])).toEqual([]);
});

it("keeps a cell with two neighbours", () => {
  expect(next([4, 4], [5, 5], [6, 6])).toEqual(["5,5"]);
});

it("brings a cell with three neighbours to life", () => {
  expect(next([4, 4], [5, 4], [5, 5])).toEqual(["4,4", "4,5", "5,4", "5,5"]);
});

it("lets a crowded cell die", () => {
  expect(next([5, 5], [4, 4], [6, 4], [4, 6], [6, 6])).toEqual(["4,5", "5,4", "5,6", "6,5"]);
});

it("has no edges", () => {
  expect(next([0, 7], [0, 8], [0, 9])).toEqual(["-1,8", "0,8", "1,8"]);
});
