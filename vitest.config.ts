import { defineConfig } from "vitest/config";
import { allTests, isolatedTests, quickTests } from "./test/support/test-files.ts";

/** Soak tests, which repeat one thing many times or play many seeds. Each takes a minute or more on two cores. */
const LONG = [
  "controller/histories",
  "controller/solver/optimality",
  "differential/own-programs",
  "faults/seeds",
  ...["autoscale", "client-state", "move-state", "moves", "recovery", "relink-state"].map((name) => `fleet/${name}`),
  "mininet/services",
  "mininet/state",
].map((name) => `test/${name}.test.ts`);

const QUICK = {
  // With an empty PATH, the tests find no BMv2, and skip the variants that need it.
  env: { PATH: "" },
  setupFiles: "test/support/forbid-processes.ts",
};

function filesFor(mode: string): string[] {
  if (mode === "long") return LONG;
  if (mode === "quick") return quickTests();
  return allTests().filter((file) => mode !== "short" || !LONG.includes(file));
}

export default defineConfig(({ mode }) => {
  const [files, isolated] = [filesFor(mode), isolatedTests()];
  // Loading and warming up the source takes seconds, so the files that can share a process do.
  const project = (name: string, isolate: boolean) => ({
    test: {
      name,
      isolate,
      include: files.filter((file) => isolated.includes(file) === isolate),
      // Generous, because tests wait for conditions and a loaded machine must not fail them.
      testTimeout: 60_000,
      hookTimeout: 60_000,
      expect: { poll: { timeout: 20_000, interval: 20 } },
      ...(mode === "quick" && QUICK),
    },
  });
  return {
    test: {
      // Most tests wait on processes and timers, so more run at once than there may be cores.
      maxWorkers: 3,
      projects: [project("shared", false), project("isolated", true)],
    },
  };
});
