import { ok } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { list } from "../../client/rpc.ts";
import { hasCondition } from "../../client/waiting.ts";
import { conditionOf } from "../../resources/conditions.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import { STANDBY } from "../../resources/standby.ts";
import type { Cluster } from "./cluster.ts";
import { hasForeignEntry } from "./foreign-entries.ts";
import { FLOWS, type Packet, type Traffic } from "./traffic.ts";
import { CABLES, SWITCHES } from "./wiring.ts";
import { SHIFTING_ACL, SHIFTING_PORTS } from "./workload.ts";

const ANSWER_MS = 5000;
/** Enough to reach every replica, and too few to overflow a queue. */
const FRAMES_PER_FLOW = 4;
/** The namespace of the chains. The greedy tenant's resources need never be Ready. */
const QUIET = "default";
const isReady = hasCondition("Ready");
const setOf = ({ metadata }: NetworkFunction): string | undefined => metadata.ownerReferences?.[0]?.uid;

/** Throws, saying why, unless the controller holds that every switch and cable is up. */
export async function requireFleetUp({ client }: Cluster): Promise<void> {
  const targets = await list(client, { kind: "P4Target" });
  ok(targets.length === SWITCHES.length, "an agent has not joined");
  for (const { metadata, status } of targets) {
    const failing = status.conditions.find((condition) => condition.status !== "True");
    ok(!failing, `${metadata.name}: ${failing?.message}`);
  }
  const links = await list(client, { kind: "Link" });
  ok(links.filter(({ status }) => status.phase === "Up").length === CABLES.length, "a link is not up");
}

/** Throws, saying why, unless the controller is at rest and the switches do what the store says. */
export async function requireConverged(cluster: Cluster, traffic: Traffic): Promise<void> {
  await requireFleetUp(cluster);
  await requireAtRest(cluster);
  const { behind } = await cluster.client.sync({}, { timeoutMs: ANSWER_MS });
  ok(behind.length === 0, `${behind} cannot take changes`);
  for (const { address, device } of cluster.switches)
    ok(!(await hasForeignEntry(address)), `${device.name} still has a foreign entry`);
  await requireForwarding(cluster, traffic);
}

async function requireAtRest({ client }: Cluster): Promise<void> {
  const nfs = await list(client, { kind: "NetworkFunction", namespace: QUIET });
  for (const nf of nfs) {
    const { name, deletionTimestamp } = nf.metadata;
    ok(!deletionTimestamp, `${name} is still being retired`);
    const standby = conditionOf(nf, STANDBY);
    const hasNoRoom = (standby || name.startsWith("filler")) && nf.status.phase === "Pending" && !nf.status.placement;
    ok(hasNoRoom || !isReady(nf), `${name}: ${isReady(nf)}`);
    ok(!standby || standby.reason === (hasNoRoom ? "Unschedulable" : "InSync"), `${name}: ${standby?.message}`);
    const isBeside = (other: NetworkFunction): boolean =>
      !other.status.standby && setOf(other) === setOf(nf) && other.spec.targetName === nf.status.placement?.target;
    ok(!standby || hasNoRoom || !nfs.some(isBeside), `${name} shares a target with a replica that it stands in for`);
  }
  for (const kind of ["NetworkFunctionDeployment", "ServiceGraph", "FlowRule"] as const) {
    for (const each of await list(client, { kind, namespace: QUIET })) {
      ok(/^(filler|bulk)/.test(each.metadata.name) || !isReady(each), `${each.metadata.name}: ${isReady(each)}`);
    }
  }
}

async function requireForwarding({ client }: Cluster, traffic: Traffic): Promise<void> {
  const [{ spec }] = await list(client, { kind: "NetworkFunctionConfig", name: SHIFTING_ACL });
  const closed = spec.tables?.acl?.entries?.map(({ match }) => match?.dstPort) ?? [];
  const flows = [...SHIFTING_PORTS.map((dstPort) => ({ from: "h1", to: "h2", dstPort }) as const), ...FLOWS];
  const packets = flows.flatMap((flow) => Array.from({ length: FRAMES_PER_FLOW }, () => traffic.send(flow)));
  const isOpen = ({ dstPort, isDenied }: Packet): boolean => !isDenied && !closed.includes(dstPort);
  const isLate = (packet: Packet): boolean => isOpen(packet) && !packet.hasArrived;
  for (let tries = 0; tries < 100 && packets.some(isLate); tries++) await sleep(20);
  const wrong = packets.find((packet) => packet.hasArrived !== isOpen(packet));
  ok(!wrong, `port ${wrong?.dstPort} is ${wrong?.hasArrived ? "open" : "closed"} from ${wrong?.from} to ${wrong?.to}`);
}
