// Copied beside the agent's src/. The order of cells is free, so they are sorted before they are compared.
import { readFileSync } from "node:fs";
import { nextGeneration } from "./src/game-of-life.js";

const scenario = JSON.parse(readFileSync(0, "utf8"));
let cells: [number, number][] = scenario.cells;
for (let generation = 0; generation < scenario.generations; generation++) {
  cells = nextGeneration(cells);
}
console.log(JSON.stringify({ cells: [...cells].sort((a, b) => a[0] - b[0] || a[1] - b[1]) }));
