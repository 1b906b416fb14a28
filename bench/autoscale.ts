// Times a graph's function as it follows its traffic from 1 replica to 3 and back, and counts the packets lost, on BMv2 in
// Mininet. It needs root and `npm run build`.
import { setTimeout as sleep } from "node:timers/promises";
import { isServing } from "../controller/reconcilers/steering/serving.ts";
import { isCurrentlyTrue } from "../resources/conditions.ts";
import { TRIANGLE } from "../test/mininet/services/changes.ts";
import { type Manifest, startTrafficLab } from "../test/mininet/services/traffic-lab.ts";
import { describeMachine } from "./outage/machine.ts";
import { markdownTable } from "./outage/markdown.ts";

const PROGRAMS = ["firewall", "stateful-firewall"];
const TRIALS = 2;
const PER_REPLICA = 300;
const COOLDOWN_SECONDS = 5;
const MAX_GROWTH_MS = 20_000;
/** Each level is held for some rounds of rates, in which a policy that flaps would show it. */
const HOLD_MS = 4500;

const service = (program: string): Manifest[] => [
  {
    kind: "ServiceGraph",
    name: "web",
    spec: {
      functions: { fw: { p4File: `builtin:${program}`, spreadBy: "target", allowStateReset: true } },
      chain: ["h1", "fw", "h2"],
    },
  },
  {
    kind: "ScalingPolicy",
    name: "fw",
    spec: { targets: ["web-fw"], packetsPerSecond: PER_REPLICA, maxInstances: 6, cooldown: COOLDOWN_SECONDS },
  },
];

const lab = await startTrafficLab("bmv2", TRIANGLE, { window: Number.POSITIVE_INFINITY, graceMs: 2000 });
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => lab.dispose().finally(() => process.exit(1)));
const { traffic, view } = lab;

/** Whether just so many replicas are left, all with their flows, and the last of the old paths has gone. */
function hasSettledAt(replicas: number): boolean {
  const nfs = view.all("NetworkFunction");
  return (
    nfs.length === replicas &&
    nfs.every((nf) => isServing(nf) && !nf.status.transfer && nf.status.buckets !== "0") &&
    view.all("FlowRule").every((rule) => isCurrentlyTrue(rule, "Ready") && !rule.status.spareLegs?.length)
  );
}

/** Offers so many replicas' worth of traffic. Every packet is returned, so it enters the function twice. */
async function offer(replicas: number) {
  const startMs = Date.now();
  await traffic.pace((replicas * PER_REPLICA) / 2);
  const tookMs = (await view.until(`${replicas} replicas serve`, () => hasSettledAt(replicas))) - startMs;
  await sleep(HOLD_MS);
  const switches = new Set(view.all("NetworkFunction").map(({ status }) => status.placement?.target)).size;
  return { tookMs, switches, isSteady: hasSettledAt(replicas) };
}

try {
  const rows: (string | number)[][] = [];
  let isMet = true;
  for (const program of PROGRAMS) {
    await lab.submit("apply", service(program), "--wait");
    await traffic.pace(PER_REPLICA / 2);
    await traffic.during(() => offer(1));
    for (let trial = 0; trial < TRIALS; trial++) {
      const steps: Awaited<ReturnType<typeof offer>>[] = [];
      const { sent, lostAtMs, duplicates } = await traffic.during(async () => {
        for (const replicas of [3, 1]) steps.push(await offer(replicas));
      });
      const [out, back] = steps;
      if (!out || !back) throw new Error("a trial ended early");
      rows.push([`\`${program}\``, out.tookMs, out.switches, back.tookMs, sent, lostAtMs.length, duplicates]);
      isMet &&= out.tookMs <= MAX_GROWTH_MS && out.switches === 3 && out.isSteady && back.isSteady;
      // A stateful firewall forgets the connections of the replicas that go, and may then deny an answer that is under way.
      isMet &&= duplicates === 0 && (lostAtMs.length === 0 || program === "stateful-firewall");
    }
    await lab.submit("delete", service(program));
  }
  const headings = ["Function", "1 to 3 replicas (ms)", "Switches", "Back to 1 (ms)", "Sent", "Lost", "Duplicated"];
  console.log(`${describeMachine()}\n\n${markdownTable([headings, ...rows])}`);
  process.exitCode = isMet ? 0 : 1;
} finally {
  await lab.dispose();
}
