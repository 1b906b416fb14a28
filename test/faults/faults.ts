import { writeFileSync } from "node:fs";
import { config } from "../support/manifests.ts";
import { type Cluster, type ControllerSite, findLeader, type Relay, type StoreKind } from "./cluster.ts";
import type { Daemon } from "./daemon.ts";
import type { Disk } from "./disk.ts";
import { ETCD_ADDRESSES, exhaustQuota, reclaimQuota } from "./etcd-members.ts";
import { writeForeignEntries } from "./foreign-entries.ts";
import { CABLES, setCable, setCarrierAround } from "./wiring.ts";

const MAX_BALLAST = 300;
const DAY_MS = 86_400_000;
/** By then the controller has given up on an agent that says nothing. */
const SILENT_AFTER_MS = 7500;

type Mend = () => unknown;

export interface Fault {
  /** With none, it suits both stores. */
  readonly store?: StoreKind;
  /** Whether only the seeds that aim into transfers have it. */
  readonly isAimedOnly?: boolean;
  /** It lasts this much longer than the others. */
  readonly minMs?: number;
  /** `victim` is 0, 1 or 2. It resolves when the fault has begun. */
  inflict(cluster: Cluster, victim: number): Mend | Promise<Mend>;
}

async function kill(...daemons: Daemon[]): Promise<Mend> {
  await Promise.all(daemons.map((daemon) => daemon.kill()));
  return () => daemons.map((daemon) => daemon.start());
}

function freeze(daemon: Daemon): Mend {
  daemon.freeze();
  return () => daemon.thaw();
}

function cut(...relays: Relay[]): Mend {
  for (const relay of relays) relay.isCut = true;
  return () => relays.map((relay) => relay.mend());
}

function fill(disk: Disk): Mend {
  disk.fill();
  return () => disk.makeRoom();
}

function skew({ switches }: Cluster, at: number, aheadMs: number): Mend {
  writeFileSync(switches[at].skewFile, `${aheadMs}`);
  return () => writeFileSync(switches[at].skewFile, "0");
}

/** A host that loses power closes no connection, so `relays` swallow them first. */
async function loseHost(relays: Relay[], ...daemons: Daemon[]): Promise<Mend> {
  const mends = [cut(...relays), await kill(...daemons)];
  return () => mends.map((mend) => mend());
}

async function loseSwitchHost({ switches }: Cluster, at: number): Promise<Mend> {
  const { device, agent, toController, toSwitch } = switches[at];
  const mend = await loseHost([toController, toSwitch], agent, device);
  setCarrierAround(device.name, false);
  return () => [setCarrierAround(device.name, true), mend()];
}

/** With etcd, each controller shares its host with one member. */
async function loseLeaderHost(cluster: Cluster, at: number): Promise<Mend> {
  const site = await leaderOr(cluster, at);
  const member = cluster.etcd.filter((_, place) => cluster.controllers[place] === site);
  const direct = cluster.etcd.length > 0 ? [] : cluster.switches.map(({ toController }) => toController);
  return loseHost([site.front, ...direct], site.daemon, ...member);
}

/** LMDB writes into the free pages of its file long after the disk is full, so this uses those up too. */
async function fillStore({ client, controllers: [{ disk }], journal }: Cluster): Promise<Mend> {
  disk.fill();
  const references: { kind: string; name: string }[] = [];
  for (let size = 1000; size >= 10 && references.length < MAX_BALLAST; ) {
    const entries = Array.from({ length: size }, (_, dstPort) => ({ priority: 1, match: { dstPort }, action: "deny" }));
    const ballast = config(`ballast${references.length}`, { tables: { acl: { entries } } });
    references.push({ kind: ballast.kind, name: ballast.metadata.name });
    await client.apply({ resources: [JSON.stringify(ballast)] }).catch(() => (size /= 10));
  }
  return () => {
    disk.makeRoom();
    return journal.eventually("the ballast is deleted", () => client.delete({ references, ignoreNotFound: true }));
  };
}

/** The leader, or any controller while there is none. */
const leaderOr = async (cluster: Cluster, victim: number): Promise<ControllerSite> =>
  (await findLeader(cluster)) ?? cluster.controllers[victim % cluster.controllers.length];

export const FAULTS: Readonly<Record<string, Fault>> = {
  "kill the leader": { inflict: async (cluster, at) => kill((await leaderOr(cluster, at)).daemon) },
  "kill an agent": { inflict: ({ switches }, at) => kill(switches[at].agent) },
  "kill a switch": { inflict: ({ switches }, at) => kill(switches[at].device) },
  "kill an etcd member": { store: "etcd", inflict: ({ etcd }, at) => kill(etcd[at]) },
  "kill two etcd members": { store: "etcd", inflict: ({ etcd }, at) => kill(...etcd.toSpliced(at, 1)) },
  "freeze the leader": { inflict: async (cluster, at) => freeze((await leaderOr(cluster, at)).daemon) },
  "freeze an agent": { isAimedOnly: true, inflict: ({ switches }, at) => freeze(switches[at].agent) },
  "freeze a switch": { isAimedOnly: true, inflict: ({ switches }, at) => freeze(switches[at].device) },
  "freeze an etcd member": { store: "etcd", inflict: ({ etcd }, at) => freeze(etcd[at]) },
  "cut the leader from etcd": {
    store: "etcd",
    inflict: async (cluster, at) => cut(...(await leaderOr(cluster, at)).toEtcd),
  },
  "cut the leader from its clients": { inflict: async (cluster, at) => cut((await leaderOr(cluster, at)).front) },
  "cut an agent from the controller": { store: "lmdb", inflict: ({ switches }, at) => cut(switches[at].toController) },
  "cut an agent from its switch": { inflict: ({ switches }, at) => cut(switches[at].toSwitch) },
  "cut a cable": {
    inflict(_, at) {
      setCable(CABLES[at], "cut");
      return () => setCable(CABLES[at], "whole");
    },
  },
  "silence an agent": { minMs: SILENT_AFTER_MS, inflict: ({ switches }, at) => freeze(switches[at].agent) },
  "put an agent's clock ahead": { minMs: 2000, inflict: (cluster, at) => skew(cluster, at, 2 * DAY_MS) },
  "put an agent's clock back": { minMs: 2000, inflict: (cluster, at) => skew(cluster, at, -2 * DAY_MS) },
  "lose a switch's host": { inflict: loseSwitchHost },
  "lose the leader's host": { inflict: loseLeaderHost },
  "fill the controller's disk": { store: "lmdb", inflict: fillStore },
  "fill an agent's disk": { inflict: ({ switches }, at) => fill(switches[at].disk) },
  "fill etcd's quota": {
    store: "etcd",
    async inflict({ journal }, at) {
      await journal.eventually("etcd is full", () => exhaustQuota(ETCD_ADDRESSES[at]));
      return () => journal.eventually("etcd has room", () => reclaimQuota(ETCD_ADDRESSES));
    },
  },
  "write foreign entries": {
    inflict: ({ journal, switches }, at) =>
      journal.eventually("the switch takes foreign entries", () => writeForeignEntries(switches[at].address)),
  },
};
