export default {
  root: process.cwd(),
  css: { postcss: {} },
  test: {
    globals: true,
    allowOnly: true,
    silent: true,
    exclude: ["**/node_modules/**", "**/dist/**", "**/.*/**"],
    // Generous, so that a busy machine does not turn a test red.
    testTimeout: 30_000,
    maxWorkers: 1,
    minWorkers: 1,
    coverage: {
      include: ["src/**/*.{ts,tsx,mts,cts}"],
      exclude: [],
      experimentalAstAwareRemapping: true, // Without it, lines are counted as statements.
      reporter: ["json-summary"],
      reportsDirectory: "/tmp/coverage",
    },
  },
};
