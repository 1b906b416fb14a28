// Shows how time per NF and memory per object grow with the fleet, on LMDB. See docs/scale.md.
//
//   npx tsx bench/scale-growth.ts [--report-ms MS] [--typed] [TARGETS...]
//
// Each target takes two open files, here and in the controller.
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { buildCommand } from "./scale/build.ts";
import { submitAll, withContender } from "./scale/contender.ts";
import { startP4fleet } from "./scale/p4fleet.ts";
import { REPORT_MS } from "./scale/simulated-agent.ts";
import { startTable } from "./scale/table.ts";

const { values: flags, positionals } = parseArgs({
  options: { "report-ms": { type: "string" }, typed: { type: "boolean" } },
  allowPositionals: true,
});
const reportMs = Number(flags["report-ms"] ?? REPORT_MS);
const sizes = positionals.length > 0 ? positionals.map(Number) : [50, 500, 5000];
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
    (site) => startP4fleet(site, { command, store: "LMDB", targets, obeys: false, reportMs, typed: flags.typed }),
    async (site, fleet) => {
      const startCpu = fleet.controller.cpuSeconds;
      await sleep(reportMs);
      const reporting = (1000 * (fleet.controller.cpuSeconds - startCpu)) / reportMs;
      const { seconds, cpuSeconds, peakRssMb } = await submitAll(site, fleet, count);
      const ownCpuMs = 1000 * (cpuSeconds - reporting * seconds);
      const kbEach = (1000 * (peakRssMb - fleet.emptyRssMb)) / (targets + count);
      row(targets, count, seconds, (1000 * seconds) / count, 100 * reporting, ownCpuMs / count, peakRssMb, kbEach);
      if (site.logOf("controller").includes("AgentSilent"))
        console.error(`of ${targets} agents, some were taken for silent`);
    },
  );
}
