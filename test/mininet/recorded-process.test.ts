import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { killRecorded, pidOf, startRecorded } from "../../bmv2/lab/recorded-process.ts";

// Not quick: it starts processes.

test.skipIf(process.platform !== "linux")(
  "a lab spares a process that only has the pid of one of its own",
  async () => {
    const folder = mkdtempSync(join(tmpdir(), "p4fleet-process-"));
    const running = { pidFile: join(folder, "running.pid"), logFile: join(folder, "log") };
    const earlier = { ...running, pidFile: join(folder, "earlier.pid") };
    onTestFinished(async () => {
      await killRecorded(running);
      rmSync(folder, { recursive: true });
    });
    startRecorded(running, ["sleep", "120"]);
    writeFileSync(earlier.pidFile, readFileSync(running.pidFile, "utf8").replace(/ \d+@/, " 1@"));

    expect(pidOf(earlier)).toBeUndefined();
    await killRecorded(earlier);
    expect(pidOf(running)).toBeDefined();
  },
);
