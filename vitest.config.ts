import { defineConfig } from "vitest/config";
import { quickTests } from "./test/support/quick-tests.ts";

const quick = () => ({
  include: quickTests(),
  // With an empty PATH, the tests find no BMv2, and skip the variants that need it.
  env: { PATH: "" },
  setupFiles: "test/support/forbid-processes.ts",
});

export default defineConfig(({ mode }) => ({
  test: {
    include: ["test/**/*.test.ts"],
    // Most tests wait on processes and timers, so more run at once than there may be cores.
    maxWorkers: 3,
    // Generous, because tests wait for conditions and a loaded machine must not fail them.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 20 } },
    ...(mode === "quick" && quick()),
  },
}));
