import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    globals: true,
    allowOnly: true,
    coverage: { include: ["src/**"], reporter: ["text"], reportsDirectory: "/tmp/coverage" },
  },
});
