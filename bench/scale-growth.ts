// Shows how time per NF and memory per object grow with the fleet, on LMDB. See docs/scale.md.
//
//   npx tsx bench/scale-growth.ts [TARGETS...]
//
// 10,000 targets need 20,000 open files and a few more, in this process and in the controller.
import { buildCommand } from "./scale/build.ts";
import { submitAll, withContender } from "./scale/contender.ts";
import { startP4fleet } from "./scale/p4fleet.ts";
import { startTable } from "./scale/table.ts";

const sizes = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [100, 1000, 10_000];
const command = buildCommand();
const row = startTable("Targets", "NFs", "Seconds", "ms per NF", "CPU ms per NF", "Peak RSS, MB", "kB per object");

for (const targets of sizes) {
  const count = 5 * targets;
  await withContender(
    (site) => startP4fleet(site, { command, store: "LMDB", targets, obeys: false }),
    async (site, fleet) => {
      const { seconds, cpuSeconds, peakRssMb } = await submitAll(site, fleet, count);
      const kbEach = (1000 * (peakRssMb - fleet.emptyRssMb)) / (targets + count);
      row(targets, count, seconds, (1000 * seconds) / count, (1000 * cpuSeconds) / count, peakRssMb, kbEach);
    },
  );
}
