// Runs Stryker on the files that it is given, and prints what became of each mutant.
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";

const SETTINGS = "/tmp/stryker.json";
const REPORT = "/tmp/mutants.json";
// Stryker's other states are mutants that could not run, and those count for nothing.
const CAUGHT = { Killed: true, Timeout: true, Survived: false, NoCoverage: false };

writeFileSync(
  SETTINGS,
  JSON.stringify({
    mutate: process.argv.slice(2).map((path) => path.replace(/[[\]*?()]/g, "[$&]")),
    plugins: ["@stryker-mutator/vitest-runner"],
    testRunner: "vitest",
    vitest: { configFile: ".checking/vitest.config.mjs", related: false },
    // A mutant that eats memory should end its own process, not the sandbox.
    testRunnerNodeArgs: ["--max-old-space-size=512"],
    inPlace: true,
    concurrency: 1,
    timeoutMS: 10_000,
    reporters: ["json"],
    jsonReporter: { fileName: REPORT },
  }),
);
const { status } = spawnSync("stryker", ["run", SETTINGS], { stdio: ["ignore", 2, 2] });
if (status !== 0) process.exit(1);

const mutants = Object.entries(JSON.parse(readFileSync(REPORT, "utf8")).files).flatMap(([file, { mutants }]) =>
  mutants
    .filter(({ status }) => status in CAUGHT)
    .map(({ location, replacement, status }) => ({ file, line: location.start.line, replacement, caught: CAUGHT[status] })),
);
console.log(JSON.stringify({ mutants }));
