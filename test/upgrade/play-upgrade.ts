// In a sandbox, upgrades a release's fleet to the working tree under traffic, and reports what went wrong.
import { deepEqual, match, ok, rejects } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../base/fleet-error.ts";
import { type FleetClient, list } from "../../client/rpc.ts";
import { complaintOf } from "../../client/waiting.ts";
import { keyOf, referenceTo } from "../../resources/resource.ts";
import { Journal } from "../faults/journal.ts";
import { enterSandbox, report } from "../faults/sandbox.ts";
import { type Flow, Traffic } from "../faults/traffic.ts";
import { SWITCHES } from "../faults/wiring.ts";
import { type FleetOptions, startFleet } from "./fleet.ts";
import {
  ADMINS,
  CHANGES,
  FLOWS,
  type Manifest,
  newcomer,
  OPENED_BY_CHANGES,
  OPENING,
  STATEFUL,
  TENANT,
  TENANTS,
} from "./workload.ts";

export type Order = Omit<FleetOptions, "folder">;

export interface Outcome {
  readonly failure?: string;
  /** What the script and every process logged. */
  readonly log: readonly string[];
}

/** Nothing is sent again, so a frame that has not come out after this long is lost. */
const LOST_AFTER_MS = 30_000;
const POLL_MS = 5;
/** A step is not over until this many further rounds of FLOWS have crossed the fleet. */
const ROUNDS_AFTER_STEP = 20;
/** Every kind that the workload has, or that the controller makes for it, but for Events. */
const KINDS = [
  ...(["P4Target", "Link", "Endpoint", "FlowRule", "ServiceGraph", "NetworkFunctionConfig"] as const),
  ...(["NetworkFunction", "NetworkFunctionReplicaSet", "NetworkFunctionDeployment"] as const),
];

const options = enterSandbox<Order>();
const journal = new Journal();

/** Sends one frame of each flow, and waits for all that may pass. So few are in flight that no queue overflows. */
async function sendRound(traffic: Traffic, flows: readonly Flow[]): Promise<void> {
  const packets = flows.map((flow) => traffic.send(flow));
  const deadline = performance.now() + LOST_AFTER_MS;
  for (;;) {
    await sleep(POLL_MS);
    journal.requireClean();
    const late = packets.find(({ isDenied, hasArrived }) => !isDenied && !hasArrived);
    if (!late) return;
    ok(performance.now() < deadline, `a frame from ${late.from} to port ${late.dstPort} of ${late.to} was lost`);
  }
}

/** Sends round after round of FLOWS while a step runs, and for a while after it. */
async function underTraffic(traffic: Traffic, name: string, step: () => Promise<void>): Promise<void> {
  journal.note("suite", `STEP ${name}`);
  let [rounds, lastRound] = [0, Number.POSITIVE_INFINITY];
  const sending = async (): Promise<void> => {
    for (; rounds < lastRound; rounds++) await sendRound(traffic, FLOWS);
  };
  await Promise.all([sending(), step().then(() => (lastRound = rounds + ROUNDS_AFTER_STEP))]);
  journal.note("suite", `${rounds * FLOWS.length} frames were sent, and none was lost`);
}

/** What an upgrade must keep of each resource, by its key. */
async function inventory(admin: FleetClient): Promise<Record<string, object>> {
  const resources = await Promise.all(KINDS.map((kind) => list(admin, { kind })));
  const entries = resources.flat().map((each) => {
    const { target, slot } = (each.kind === "NetworkFunction" && each.status.placement) || {};
    return [keyOf(referenceTo(each)), { uid: each.metadata.uid, spec: each.spec, target, slot }];
  });
  return Object.fromEntries(entries);
}

async function play(): Promise<void> {
  const fleet = await startFleet(options, journal);
  const { admin } = fleet;
  const apply = async (client: FleetClient, manifests: readonly Manifest[]): Promise<string[]> => {
    const { results } = await client.apply({ resources: manifests.map((each) => JSON.stringify(each)) });
    await fleet.settle();
    return [...new Set(results.map(({ outcome }) => outcome))];
  };

  await fleet.settle();
  const tenant = await fleet.addTenant(TENANT);
  await apply(admin, ADMINS);
  await apply(tenant, TENANTS);
  await apply(tenant, STATEFUL);
  const traffic = await Traffic.open(journal);
  await sendRound(traffic, [OPENING, ...OPENED_BY_CHANGES.map((flow) => ({ ...flow, isDenied: true }))]);
  const before = await inventory(admin);

  const upgrade = (name: string, restart: () => Promise<void>): Promise<void> =>
    underTraffic(traffic, `upgrade ${name}`, async () => {
      await restart();
      await fleet.settle();
      deepEqual(await inventory(admin), before);
    });
  await upgrade("the controller", fleet.upgradeController);
  for (const target of SWITCHES) await upgrade(`the agent of ${target}`, () => fleet.upgradeAgent(target));

  await underTraffic(traffic, "change the upgraded fleet", async () => {
    deepEqual(await apply(tenant, TENANTS), ["unchanged"]);
    await rejects(list(tenant, { kind: "ServiceGraph", namespace: "default" }), { code: "permission_denied" });
    await apply(admin, CHANGES);
    await sendRound(traffic, OPENED_BY_CHANGES);
    const after = await inventory(admin);
    const edited = "NetworkFunctionConfig/default/blocklist";
    for (const key of Object.keys(before)) if (key !== edited) deepEqual(after[key], before[key]);
  });

  const eventsOf = async (reason: string): Promise<string[]> =>
    (await list(tenant, { kind: "Event" })).flatMap((event) => (event.reason === reason ? event.message : []));
  const isPortable = async (): Promise<boolean | undefined> =>
    (await list(tenant, { kind: "NetworkFunction", name: "tracker" }))[0].status.portable;
  const submit = (client: FleetClient, manifest: Manifest): Promise<unknown> =>
    client.apply({ resources: [JSON.stringify(manifest)] });

  await underTraffic(traffic, "keep a newcomer from the released pipeline's registers", async () => {
    await submit(tenant, newcomer("first"));
    await journal.eventually("the newcomer is refused", async () => {
      const [first] = await list(tenant, { kind: "NetworkFunction", name: "first" });
      match(complaintOf(first) ?? "", /allowStateReset/);
    });
    deepEqual([await isPortable(), await eventsOf("StateReset")], [false, []]);
  });

  const [tracker] = STATEFUL;
  await apply(tenant, [{ ...tracker, spec: { ...tracker.spec, allowStateReset: true } }]);
  await journal.eventually("the tracker has been loaded again", async () => {
    deepEqual([await isPortable(), (await eventsOf("StateReset")).length], [true, 1]);
  });
  await sendRound(traffic, [OPENING]);
  await underTraffic(traffic, "carry the registers from then on", async () => {
    await apply(tenant, [tracker, newcomer("second")]);
  });
}

await play().then(
  () => report({ log: journal.lines }),
  (error) => report({ failure: messageOf(error), log: journal.lines }),
);
process.exit();
