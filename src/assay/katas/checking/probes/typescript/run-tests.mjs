// Runs the tests, and prints their results with the coverage of the files that it is given.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { relative, resolve } from "node:path";

const RESULTS = "/tmp/results.json";
const COVERAGE = "/tmp/coverage/coverage-summary.json";
const read = (path) => JSON.parse(readFileSync(path, "utf8"));

const reporters = ["--reporter=dot", "--reporter=json", `--outputFile.json=${RESULTS}`];
const { status } = spawnSync("vitest", ["run", "--config=.checking/vitest.config.mjs", "--coverage", ...reporters], {
  stdio: ["ignore", 2, 2],
});

const results = read(RESULTS);
const failures = results.testResults.flatMap((file) => [
  ...(file.message ? [{ name: relative(".", file.name), message: file.message }] : []),
  ...file.assertionResults
    .filter((test) => test.status === "failed")
    .map((test) => ({ name: test.fullName, message: test.failureMessages.join("\n").replace(/\n +at .*/g, "") })),
]);

const summary = existsSync(COVERAGE) ? read(COVERAGE) : {};
const files = process.argv.slice(2).flatMap((path) => summary[resolve(path)] ?? []);
const count = (kind) => ["covered", "total"].map((key) => files.reduce((sum, file) => sum + file[kind][key], 0));

console.log(
  JSON.stringify({
    clean_exit: status === 0,
    passed: results.numPassedTests,
    failures,
    statements: count("statements"),
    branches: count("branches"),
  }),
);
