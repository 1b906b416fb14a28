// Measures how long a stateful NF's packets are held in a relink and in a move, on BMv2 in Mininet. The figure is the
// longest delay from host to host during the change, at a true 500 packets/s each way. The baselines are the same
// traffic with no change, and the same changes to a firewall that has no state. It needs root and `npm run build`.
//
//   npx tsx bench/state.ts [TRIALS [CASE...]]      a case is named by the start of its row
import { clone } from "@bufbuild/protobuf";
import { waitUntilInEffect } from "../client/waiting.ts";
import { builtinProgram } from "../p4/builtins.ts";
import { digestOf, packProgram } from "../p4/program.ts";
import { P4InfoSchema } from "../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Delivery } from "../test/mininet/services/traffic.ts";
import { startTrafficLab } from "../test/mininet/services/traffic-lab.ts";
import { chain, config, nf, rule } from "../test/support/manifests.ts";
import { describeMachine } from "./outage/machine.ts";
import { markdownTable } from "./outage/markdown.ts";

const [trials = "10", ...wanted] = process.argv.slice(2);
const TRIALS = Number(trials);
const CONNECTIONS = 1000;
/** With the source ports from this one, every connection finds a free cell in the firewall. */
const FIRST_PORT = 20_000;
const LIMITS_MS = { Relink: 100, Move: 200 };

const TOPOLOGY = {
  switches: { west: {}, east: {}, m1: {}, m2: {} },
  links: [
    { a: "h1", b: "west" },
    { a: "h2", b: "east" },
    ...["west", "east"].flatMap((a) => ["m1", "m2"].map((b) => ({ a, b }))),
  ],
};

/** builtin:stateful-firewall with more cells of 48 bytes. It keeps its connections in the first 8,192. */
function firewallWith(cells: number): Uint8Array {
  const { p4info: original, deviceConfig } = builtinProgram("builtin:stateful-firewall");
  const [p4info, json] = [clone(P4InfoSchema, original), JSON.parse(Buffer.from(deviceConfig).toString())];
  p4info.registers[0].size = cells;
  json.register_arrays[0].size = cells;
  return packProgram({ p4info, deviceConfig: Buffer.from(JSON.stringify(json)) });
}

/** With `isFull`, no cell is zero: those with no connection hold one that has expired. */
const CASES = [
  { name: "No state: `firewall`", packed: packProgram(builtinProgram("builtin:firewall")) },
  { name: "1,000 connections in `stateful-firewall`", packed: firewallWith(8192), hasLimits: true },
  { name: "8,192 cells, all in use", packed: firewallWith(8192), isFull: true },
  { name: "81,920 cells, all in use", packed: firewallWith(81_920), isFull: true },
  { name: "16 MiB of cells, 1,000 in use", packed: firewallWith(Math.ceil(2 ** 24 / 48)) },
].filter(({ name }) => wanted.length === 0 || wanted.some((start) => name.startsWith(start)));

const median = (all: number[]): number => all.toSorted((a, b) => a - b)[all.length >> 1];

const pacing = { window: Infinity, graceMs: 1000, flows: CONNECTIONS, firstPort: FIRST_PORT };
const lab = await startTrafficLab("bmv2", TOPOLOGY, pacing);
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => lab.dispose().finally(() => process.exit(1)));
const { client, traffic, view } = lab;

/** Through the client, so that no command's start takes CPU from the change. */
async function apply(programs: Uint8Array[], ...manifests: object[]): Promise<void> {
  const { results } = await client.apply({ resources: manifests.map((each) => JSON.stringify(each)), programs });
  await waitUntilInEffect(
    client,
    results.map(({ reference }) => reference),
    120_000,
  );
}

async function measure({ packed, isFull }: (typeof CASES)[number]): Promise<Record<string, Delivery[]>> {
  const configRef = isFull ? "full" : undefined;
  const firewallOn = (targetName: string) => nf("fw", { p4File: `fw@${digestOf(packed)}`, targetName, configRef });
  const rules = [...chain("h1", "fw", "h2"), rule("back-h2", "h2", "fw:out"), rule("back-fw", "fw:in", "h1")];
  const full = isFull ? [config("full", { registers: [{ name: "connections", value: 1 }] })] : [];
  await apply([packed], ...full, firewallOn("m1"), ...rules);
  await traffic.during(() => traffic.streak(CONNECTIONS));

  const changes: Record<string, (trial: number) => Promise<unknown>> = {
    None: () => traffic.streak(200),
    Relink: (trial) =>
      apply([], nf("neighbour", { targetName: "m1", p4File: `builtin:${trial % 2 ? "wire" : "monitor"}` })),
    async Move(trial) {
      await apply([packed], firewallOn(trial % 2 ? "m1" : "m2"));
      await view.until("the firewall has moved", () =>
        view.all("NetworkFunction").every((each) => !each.metadata.deletionTimestamp),
      );
    },
  };
  const deliveries: Record<string, Delivery[]> = {};
  for (const [change, make] of Object.entries(changes)) {
    deliveries[change] = [];
    for (let trial = 0; trial < TRIALS; trial++) {
      deliveries[change].push(
        await traffic.during(() =>
          traffic
            .streak(50)
            .then(() => make(trial))
            .then(() => traffic.streak(50)),
        ),
      );
    }
  }
  await client.delete({ references: ["fw", "neighbour"].map((name) => ({ kind: "NetworkFunction", name })) });
  return deliveries;
}

try {
  const rows = [];
  let isMet = true;
  for (const each of CASES) {
    const deliveries = await measure(each);
    const cells = Object.entries(deliveries).flatMap(([change, all]) => {
      const [slowest, lost] = [all.map(({ slowestMs }) => slowestMs), all.flatMap(({ lostAtMs }) => lostAtMs).length];
      if (each.hasLimits && (lost > 0 || Math.max(...slowest) >= (LIMITS_MS[change] ?? Infinity))) isMet = false;
      return [`${median(slowest)} (${Math.max(...slowest)})`, ...(change === "None" ? [] : [lost])];
    });
    console.error([each.name, ...cells].join(" | "));
    rows.push([each.name, ...cells]);
  }
  console.log(`${describeMachine()}\nThe longest delay in ms: the median of ${TRIALS} trials, and the worst.\n`);
  console.log(markdownTable([["State", "No change", "Relink", "Lost", "Move", "Lost"], ...rows]));
  process.exitCode = isMet ? 0 : 1;
} finally {
  await lab.dispose();
}
