// Shows how time per NF and memory per object grow with the fleet, on LMDB. See docs/scale.md.
//
//   npx tsx bench/scale-growth.ts [TARGETS...]
//
// Each target takes two open files, here and in the controller. The largest size just fits a limit of 20,000.
import { setTimeout as sleep } from "node:timers/promises";
import { buildCommand } from "./scale/build.ts";
import { submitAll, withContender } from "./scale/contender.ts";
import { startP4fleet } from "./scale/p4fleet.ts";
import { startTable } from "./scale/table.ts";

/** Two rounds of reports. */
const IDLE_MS = 4000;

const sizes = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [99, 990, 9900];
const command = buildCommand();
const row = startTable(
  "Targets",
  "NFs",
  "Seconds",
  "ms per NF",
  "Reports, % of a core",
  "CPU ms per NF, less reports",
  "Peak RSS, MB",
  "kB per object",
);

for (const targets of sizes) {
  const count = 5 * targets;
  await withContender(
    (site) => startP4fleet(site, { command, store: "LMDB", targets, obeys: false }),
    async (site, fleet) => {
      const startCpu = fleet.controller.cpuSeconds;
      await sleep(IDLE_MS);
      const reporting = (1000 * (fleet.controller.cpuSeconds - startCpu)) / IDLE_MS;
      const { seconds, cpuSeconds, peakRssMb } = await submitAll(site, fleet, count);
      const ownCpuMs = 1000 * (cpuSeconds - reporting * seconds);
      const kbEach = (1000 * (peakRssMb - fleet.emptyRssMb)) / (targets + count);
      row(targets, count, seconds, (1000 * seconds) / count, 100 * reporting, ownCpuMs / count, peakRssMb, kbEach);
    },
  );
}
