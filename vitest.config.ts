import { configDefaults, defineConfig } from "vitest/config";
import { quickTests } from "./test/support/quick-tests.ts";

/** Soak tests, which repeat one thing many times or play many seeds. Each takes a minute or more on two cores. */
const LONG = [
  "controller/histories",
  "controller/solver/optimality",
  "differential/own-programs",
  "faults/seeds",
  "fleet/{autoscale,client-state,move-state,moves,recovery,relink-state}",
  "mininet/{services,state}",
].map((name) => `test/${name}.test.ts`);

const quick = () => ({
  include: quickTests(),
  // With an empty PATH, the tests find no BMv2, and skip the variants that need it.
  env: { PATH: "" },
  setupFiles: "test/support/forbid-processes.ts",
});

export default defineConfig(({ mode }) => ({
  test: {
    include: mode === "long" ? LONG : ["test/**/*.test.ts"],
    exclude: [...configDefaults.exclude, ...(mode === "short" ? LONG : [])],
    // Most tests wait on processes and timers, so more run at once than there may be cores.
    maxWorkers: 3,
    // Generous, because tests wait for conditions and a loaded machine must not fail them.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 20 } },
    ...(mode === "quick" && quick()),
  },
}));
