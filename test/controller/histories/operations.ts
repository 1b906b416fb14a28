import { applyEdit } from "../../../controller/engine/admission/edit.ts";
import { remove } from "../../../controller/engine/admission/remove.ts";
import { proposeRebalance, startRebalance } from "../../../controller/engine/plan/rebalance.ts";
import { LOST } from "../../../controller/state/topology.ts";
import { fails, MET, withCondition, withStatus } from "../../../resources/conditions.ts";
import type { Edit } from "../../../resources/edit.ts";
import { KINDS, type KindName } from "../../../resources/kinds.ts";
import { formatTime } from "../../../resources/resource.ts";
import { manifest, nf } from "../../support/manifests.ts";
import { hosts, slots } from "../leases/manifests.ts";
import { deployment, Rig, rolling } from "../workloads/rig.ts";

// Not quick: it plays long generated histories.

export function createDice(seed: number) {
  let state = seed * 0x9e3779b1;
  const next = (): number => {
    state = (state + 0x6d2b79f5) | 0;
    const mixed = Math.imul(state ^ (state >>> 15), state | 1);
    return ((mixed ^ (mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61))) >>> 0) / 2 ** 32;
  };
  return {
    chance: (probability: number): boolean => next() < probability,
    pick: <T>(choices: readonly T[]): T => choices[Math.floor(next() * choices.length)] as T,
  };
}
type Dice = ReturnType<typeof createDice>;

export const TARGETS = ["s1", "s2", "s3", "s4", "s5"];
const DEPLOYMENTS = ["a", "b", "c"];
const GRAPHS = ["g1", "g2"];
const LEASES = ["l1", "l2", "l3"];

/** Five small switches in a ring of thin cables, with traffic through the Deployment `a`. */
export async function withNetwork(dice: Dice): Promise<Rig> {
  const rig = new Rig(Object.fromEntries(TARGETS.map((name) => [name, { slots: dice.pick([2, 3, 5]), cpu: 4 }])));
  for (const name of TARGETS) rig.upgrade(name);
  await rig.apply(
    ...TARGETS.map((name, at) =>
      manifest("Link", name, { a: `${name}:10`, b: `${TARGETS[(at + 1) % TARGETS.length]}:11`, bandwidth: 100 }),
    ),
    ...["a", ...GRAPHS].flatMap((name, at) => [
      manifest("Endpoint", `${name}-src`, { port: `s1:${at + 1}` }),
      manifest("Endpoint", `${name}-dst`, { port: `s3:${at + 1}` }),
    ]),
    manifest("FlowRule", "in", { ingressPort: "a-src", actions: "OUTPUT=a:in" }),
    manifest("FlowRule", "out", { ingressPort: "a:out", actions: "OUTPUT=a-dst" }),
  );
  return rig;
}

const referenceTo = (kind: KindName, name: string) => ({
  kind,
  name,
  namespace: KINDS[kind].namespaced ? "default" : undefined,
});

function submit(rig: Rig, ...manifests: object[]): unknown {
  rig.submit(...manifests);
  return manifests;
}

function edit(rig: Rig, kind: KindName, name: string, change: Edit): unknown {
  applyEdit(rig.fleet, [referenceTo(kind, name)], change);
  return [name, change];
}

const needs = (dice: Dice) => ({
  p4File: dice.chance(0.7) ? "builtin:stateful-firewall" : "builtin:wire",
  resources: { requests: { cpu: dice.pick([0, 0, 1, 2]) } },
  reservation: dice.chance(0.3) ? `${dice.pick(LEASES)}-r` : undefined,
  priority: dice.pick([0, 0, 0, 1]),
});

function applyDeployment(rig: Rig, dice: Dice): unknown {
  const strategy = dice.pick([undefined, rolling(1, 0), rolling(0, 1), rolling("50%", "50%"), { type: "Recreate" }]);
  const options = { replicas: dice.pick([undefined, 1, 2, 4]), strategy, minReadySeconds: dice.pick([0, 0, 20]) };
  const version = dice.pick(["1", "2", "3", "broken"]);
  return submit(
    rig,
    deployment(dice.pick(DEPLOYMENTS), { ...options, standby: dice.pick([0, 0, 1, 2]), version, nf: needs(dice) }),
  );
}

function applyLease(rig: Rig, dice: Dice): unknown {
  const name = dice.pick(LEASES);
  const start = rig.fleet.now + dice.pick([0, 30_000, 90_000, 300_000]);
  const end = formatTime(start + dice.pick([45_000, 300_000, 900_000]));
  const stored = rig.fleet.get("Lease", name, "default");
  if (stored && dice.chance(0.6)) return submit(rig, manifest("Lease", name, { ...stored.spec, end }));
  const each = { affinity: dice.pick([null, true, false]), resources: dice.pick([undefined, { cpu: 1 }, { cpu: 2 }]) };
  const reservation = dice.chance(0.4)
    ? hosts(`${name}-r`, { max: dice.pick([1, 3]) })
    : slots(`${name}-r`, dice.pick([1, 3, 5]), each);
  return submit(rig, manifest("Lease", name, { start: formatTime(start), end, reservations: [reservation] }));
}

async function passTime(rig: Rig, dice: Dice): Promise<number> {
  const ms = dice.pick([1000, 20_000, 70_000, 400_000]);
  await rig.advance(ms);
  return ms;
}

/** Each returns what it did, for the story of a failure. Only those that pass time let the controller react. */
export const OPERATIONS: Record<string, (rig: Rig, dice: Dice) => unknown> = {
  applyDeployment,
  applyAnotherDeployment: applyDeployment,
  applyLease,
  applyAnotherLease: applyLease,
  passTime,
  passMoreTime: passTime,
  applyFunction: (rig, dice) => submit(rig, nf(dice.pick(["x", "y"]), needs(dice))),
  moveFunction: (rig, dice) =>
    submit(rig, nf("x", { p4File: "builtin:stateful-firewall", targetName: dice.pick(TARGETS) })),
  applyGraph(rig, dice) {
    const name = dice.pick(GRAPHS);
    const bandwidth = dice.pick([20, 60, 90]);
    const functions = {
      f: { p4File: "builtin:wire", replicas: dice.pick([1, 1, 2]), labels: { version: dice.pick(["1", "2"]) } },
      h: { ...needs(dice), standby: dice.pick([0, 0, 1]) },
    };
    const ends = [
      [`${name}-src`, "f:in"],
      ["f:out", "h:in"],
      ["h:out", `${name}-dst`],
    ];
    const links = ends.map(([from, to]) => ({ from, to, bandwidth }));
    return submit(rig, manifest("ServiceGraph", name, { functions, links }));
  },
  applyPolicies: (rig, dice) =>
    submit(
      rig,
      manifest("ScalingPolicy", "sp", { targets: ["c"], increment: dice.pick([1, 3]), maxInstances: 4 }),
      manifest("ReservationPolicy", "rp", { lease: dice.pick(LEASES), startActions: "sp", beforeEndActions: "sp" }),
    ),
  scale: (rig, dice) =>
    edit(rig, "NetworkFunctionDeployment", dice.pick(DEPLOYMENTS), { verb: "scale", to: dice.pick([0, 1, 3, 6]) }),
  undo: (rig, dice) => edit(rig, "NetworkFunctionDeployment", dice.pick(DEPLOYMENTS), { verb: "undo" }),
  drain: (rig, dice) => edit(rig, "P4Target", dice.pick(TARGETS), { verb: "drain", force: dice.chance(0.7) }),
  cordon: (rig, dice) =>
    edit(rig, "P4Target", dice.pick(TARGETS), { verb: "cordon", unschedulable: dice.chance(0.15) }),
  delete(rig, dice) {
    const kind = dice.pick<KindName>(["NetworkFunction", "NetworkFunctionDeployment", "Lease", "ServiceGraph"]);
    const names = rig.fleet.list(kind).map(({ metadata }) => metadata.name);
    return remove(rig.fleet, [referenceTo(kind, dice.pick(names.sort()) ?? "none")], false);
  },
  failOrRecover(rig, dice) {
    const down = TARGETS.find((name) => rig.get("P4Target", name).status.conditions[0]?.status === "False");
    const name = down && dice.chance(0.7) ? down : dice.pick(TARGETS);
    const verdict = name === down ? MET : fails(LOST, "it was killed");
    rig.fleet.put(withCondition(rig.get("P4Target", name), "Ready", verdict, rig.fleet.now));
    return [name, verdict.status];
  },
  cutOrMend(rig, dice) {
    const down = TARGETS.find((name) => rig.get("Link", name).status.phase === "Down");
    const link = rig.get("Link", down ?? dice.pick(TARGETS));
    return [link.metadata.name, rig.fleet.put(withStatus(link, { phase: down ? "Up" : "Down" })).status.phase];
  },
  async restart(rig, dice) {
    const downMs = dice.pick([0, 100_000, 1_000_000]);
    await rig.restart(downMs);
    return downMs;
  },
};

/** Sizes that fragment the switches, with all sorts of rights to one another's room. */
const crowding = (dice: Dice) => ({
  p4File: dice.chance(0.5) ? "builtin:stateful-firewall" : "builtin:wire",
  resources: { requests: { cpu: dice.pick([1, 1, 2, 3, 4]) } },
  priority: dice.pick([0, 0, 1, 2]),
  preemptionPolicy: dice.chance(0.25) ? "PreemptLowerPriority" : undefined,
});

function applyLargeFunction(rig: Rig, dice: Dice): unknown {
  const name = `large-${dice.pick([1, 2, 3, 4, 5])}`;
  const targetName = dice.chance(0.5) ? dice.pick(TARGETS) : undefined;
  const sized = { resources: { requests: { cpu: dice.pick([3, 4]) } }, priority: dice.pick([0, 1, 2]) };
  return submit(rig, nf(name, { ...crowding(dice), ...sized, targetName }));
}

function applySmallReplicas(rig: Rig, dice: Dice): unknown {
  const small = { ...crowding(dice), resources: { requests: { cpu: 1 } }, priority: 0 };
  const spreadBy = dice.chance(0.4) ? "target" : undefined;
  return submit(rig, deployment(dice.pick(DEPLOYMENTS), { replicas: dice.pick([2, 3]), spreadBy, nf: small }));
}

function applyTightGraph(rig: Rig, dice: Dice): unknown {
  const name = dice.pick(GRAPHS);
  const bandwidth = dice.pick([10, 40, 70]);
  const functions = { f: crowding(dice), h: { p4File: "builtin:wire", replicas: dice.pick([1, 1, 2]) } };
  const links = [
    { from: `${name}-src`, to: "f:in", bandwidth },
    { from: "f:out", to: "h:in", bandwidth: dice.pick([bandwidth, 500]) },
    { from: "h:out", to: `${name}-dst`, bandwidth },
  ];
  return submit(rig, manifest("ServiceGraph", name, { functions, links }));
}

async function rebalance(rig: Rig): Promise<unknown> {
  const workloads = [...rig.fleet.list("ServiceGraph"), ...rig.fleet.list("NetworkFunctionDeployment")];
  const references = workloads.flatMap(({ kind, metadata }) =>
    metadata.ownerReferences ? [] : referenceTo(kind, metadata.name),
  );
  const proposals = await proposeRebalance(rig.fleet, references);
  startRebalance(rig.fleet, proposals);
  return proposals.flatMap(({ outcome }) => outcome.moves);
}

/** For a fleet that is nearly full, in which room has to be made. */
export const CROWDING_OPERATIONS: typeof OPERATIONS = {
  ...Object.fromEntries(
    Object.entries(OPERATIONS).filter(([name]) => !/Another|Function|Deployment|Graph|Policies/.test(name)),
  ),
  applyLargeFunction,
  applyAnotherLargeFunction: applyLargeFunction,
  applySmallReplicas,
  applyMoreSmallReplicas: applySmallReplicas,
  applyTightGraph,
  rebalance,
  async uncordonAndRebalance(rig) {
    for (const name of TARGETS) edit(rig, "P4Target", name, { verb: "cordon", unschedulable: false });
    await rig.settle();
    return rebalance(rig);
  },
};
