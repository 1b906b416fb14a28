/* Planned changes to a service under traffic. The tests assert on their outcomes, and bench/hitless.ts prints them. */
import { setTimeout as sleep } from "node:timers/promises";
import { isServing } from "../../../controller/reconcilers/steering/serving.ts";
import type { Inspection } from "../../../controller/server/api/inspect.ts";
import { isCurrentlyTrue } from "../../../resources/conditions.ts";
import type { Delivery } from "./traffic.ts";
import type { Manifest, TrafficLab } from "./traffic-lab.ts";

export const TRIANGLE = {
  switches: { s1: {}, s2: {}, s3: {} },
  links: [
    { a: "h1", b: "s1" },
    { a: "h2", b: "s2" },
    { a: "s1", b: "s2" },
    { a: "s1", b: "s3" },
    { a: "s2", b: "s3" },
  ],
};

/** Two packets of every flow. */
const A_WHILE = 256;
const HOUR_MS = 3_600_000;
/** Nothing can show that a packet will never come, so a closed service is tried for this long. */
const CLOSED_FOR_MS = 200;

/** A Deployment, and the rules that put it between the hosts. */
function service(name: string, spec: object): Manifest[] {
  const hops = [
    ["h1", `${name}:in`],
    [`${name}:out`, "h2"],
    ["h2", `${name}:out`],
    [`${name}:in`, "h1"],
  ];
  const rules = hops.map(([ingressPort, output], index) => ({
    kind: "FlowRule",
    name: `${name}-${index}`,
    spec: { ingressPort, actions: `OUTPUT=${output}` },
  }));
  return [{ kind: "NetworkFunctionDeployment", name, spec }, ...rules];
}

const web = (p4File: string): Manifest[] =>
  service("web", {
    replicas: 3,
    strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } },
    template: { spec: { p4File } },
  });

export interface Replica {
  readonly name: string;
  readonly target: string | undefined;
}

export interface Change {
  readonly delivery: Delivery;
  readonly before: Replica[];
  readonly after: Replica[];
}

const replicasOf = ({ view }: TrafficLab): Replica[] =>
  view
    .all("NetworkFunction")
    .map(({ metadata, status }) => ({ name: metadata.name, target: status.placement?.target }));

/** Waits until just so many replicas are left, all serving, and the last of the old paths has gone. */
function settled({ view }: TrafficLab, replicas: number): Promise<number> {
  return view.until(`${replicas} replicas serve`, () => {
    const nfs = view.all("NetworkFunction");
    const areRulesDone = view
      .all("FlowRule")
      .every((rule) => isCurrentlyTrue(rule, "Ready") && !rule.status.spareLegs?.length);
    return nfs.length === replicas && nfs.every(isServing) && areRulesDone;
  });
}

async function underTraffic(lab: TrafficLab, change: () => Promise<unknown>): Promise<Change> {
  const before = replicasOf(lab);
  const delivery = await lab.traffic.during(async () => {
    await lab.traffic.streak(A_WHILE);
    await change();
    await settled(lab, before.length);
    await lab.traffic.streak(A_WHILE);
  });
  return { delivery, before, after: replicasOf(lab) };
}

/** Runs `work` while three wires serve, one on each switch. */
export async function withService<T>(lab: TrafficLab, work: () => Promise<T>): Promise<T> {
  await lab.submit("apply", web("builtin:wire"), "--wait");
  try {
    await settled(lab, 3);
    return await work();
  } finally {
    await lab.submit("delete", web("builtin:wire"));
  }
}

/** Replaces every replica by one that runs another program. */
export const rollOut = (lab: TrafficLab, p4File: string): Promise<Change> =>
  underTraffic(lab, () => lab.submit("apply", web(p4File), "--wait"));

/** Drains a target, and lets it take NFs again afterwards. */
export async function drain(lab: TrafficLab, target: string): Promise<Change> {
  try {
    return await underTraffic(lab, () => lab.driver.run("drain", target, "--timeout", "2m"));
  } finally {
    await lab.editTargets([target], { verb: "cordon", unschedulable: false });
  }
}

export interface Stage {
  readonly replicas: number;
  readonly delivery: Delivery;
}

export interface Burst {
  readonly before: Stage;
  readonly during: Stage;
  readonly after: Stage;
  /** For each replica, the packets that it saw on the way there and on the way back. */
  readonly crossed: (readonly [number, number])[];
}

function lease(startMs: number, endMs: number): Manifest {
  const [start, beforeEnd, end] = [startMs, endMs - 500, endMs].map((ms) => new Date(ms).toISOString());
  const reservations = [{ id: "evening", resourceType: "virtual_instance", amount: 5 }];
  return { kind: "Lease", name: "finals", spec: { start, beforeEnd, end, reservations } };
}

const BURST: Manifest[] = [
  ...service("burst", { template: { spec: { p4File: "builtin:wire", reservation: "evening" } } }),
  {
    kind: "ScalingPolicy",
    name: "burst",
    spec: { targets: ["burst"], increment: 5, minInstances: 0, maxInstances: 5, defaultInstances: 0 },
  },
  {
    kind: "ReservationPolicy",
    name: "burst",
    spec: { lease: "finals", startActions: ["burst"], beforeEndActions: ["burst"], endActions: ["log"] },
  },
];

/**
 * Takes a Deployment through a lease. The start and the end come by the controller's clock, but each is
 * brought near only when the stage before it has been measured, so that a slow machine misses none.
 */
export async function burst(lab: TrafficLab): Promise<Burst> {
  const { traffic, view, client } = lab;
  const book = ({ name, ...rest }: Manifest) =>
    client.apply({ resources: [JSON.stringify({ apiVersion: "p4fleet/v1", metadata: { name }, ...rest })] });
  async function stage(work: () => Promise<unknown>, graceMs?: number): Promise<Stage> {
    return { delivery: await traffic.during(work, graceMs), replicas: view.all("NetworkFunction").length };
  }
  async function closed(): Promise<Stage> {
    await view.until("no replica is left", () => view.all("NetworkFunction").length === 0);
    await client.sync({});
    return stage(() => sleep(CLOSED_FOR_MS), CLOSED_FOR_MS);
  }

  const manifests = [lease(Date.now() + HOUR_MS, Date.now() + 2 * HOUR_MS), ...BURST];
  await lab.submit("apply", manifests);
  try {
    const before = await closed();
    await book(lease(Date.now() + 500, Date.now() + HOUR_MS));
    await settled(lab, 5);
    await client.sync({});
    const during = await stage(() => traffic.streak(4 * A_WHILE));
    const { json } = await client.inspect({ reference: { kind: "NetworkFunction" } });
    const crossed = (JSON.parse(json) as Inspection[]).map(({ counters = [] }) => {
      const at = (port: number): number => counters.find(({ index }) => index === port)?.packets ?? 0;
      return [at(1), at(2)] as const;
    });
    await book(lease(0, Date.now() + 1500));
    return { before, during, crossed, after: await closed() };
  } finally {
    await lab.submit("delete", manifests);
  }
}
