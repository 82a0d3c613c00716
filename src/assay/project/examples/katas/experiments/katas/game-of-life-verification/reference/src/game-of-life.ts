export type Cell = [x: number, y: number];

const STEPS = [-1, 0, 1];
const TO_SURVIVE = 2;
const TO_BE_BORN = 3;

function neighbours([x, y]: Cell): Cell[] {
  return STEPS.flatMap((dx) => STEPS.filter((dy) => dx !== 0 || dy !== 0).map((dy): Cell => [x + dx, y + dy]));
}

export function nextGeneration(alive: Cell[]): Cell[] {
  const living = new Set(alive.map(String));
  const touched = new Map<string, { cell: Cell; count: number }>();
  for (const cell of alive.flatMap(neighbours)) {
    touched.set(String(cell), { cell, count: (touched.get(String(cell))?.count ?? 0) + 1 });
  }
  return [...touched.values()]
    .filter(({ cell, count }) => count === TO_BE_BORN || (count === TO_SURVIVE && living.has(String(cell))))
    .map(({ cell }) => cell);
}
