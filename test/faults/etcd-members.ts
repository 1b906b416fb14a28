import { join } from "node:path";
import { Daemon } from "./daemon.ts";
import type { Journal } from "./journal.ts";

export const QUOTA_BYTES = 16 << 20;
const BALLAST = { key: btoa("/ballast"), value: Buffer.alloc(1 << 20).toString("base64") };
export const ETCD_ADDRESSES = [0, 1, 2].map((at) => `127.0.0.1:${2370 + at}`);

export function etcdMembers(folder: string, journal: Journal): Daemon[] {
  const peers = ETCD_ADDRESSES.map((_, at) => `http://127.0.0.1:${2380 + at}`);
  return ETCD_ADDRESSES.map((address, at) => {
    const flags = {
      name: `etcd${at}`,
      "data-dir": join(folder, `etcd${at}`),
      "initial-cluster": peers.map((peer, each) => `etcd${each}=${peer}`).join(),
      "listen-client-urls": `http://${address}`,
      "advertise-client-urls": `http://${address}`,
      "listen-peer-urls": peers[at],
      "initial-advertise-peer-urls": peers[at],
      "quota-backend-bytes": QUOTA_BYTES,
      logger: "zap",
      "log-level": "error",
    };
    const command = ["etcd", ...Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`)];
    return new Daemon(flags.name, command, journal);
  });
}

async function ask(address: string, path: string, body: object) {
  const request = { method: "POST", body: JSON.stringify(body), signal: AbortSignal.timeout(10_000) };
  const response = await fetch(`http://${address}/v3/${path}`, request);
  if (!response.ok) throw new Error(`etcd at ${address} refused ${path}: ${await response.text()}`);
  return response.json();
}

export async function requireEtcdUp(): Promise<void> {
  await Promise.all(ETCD_ADDRESSES.map((address) => ask(address, "kv/range", { key: BALLAST.key })));
}

/** Writes as another user of the cluster might, until etcd raises its alarm. */
export async function exhaustQuota(address: string): Promise<void> {
  try {
    for (let bytes = 0; bytes < 2 * QUOTA_BYTES; bytes += 1 << 20) await ask(address, "kv/put", BALLAST);
  } catch (error) {
    if (String(error).includes("space exceeded")) return;
    throw error;
  }
  throw new Error("etcd has not noticed that it is full");
}

/** What etcd's manual tells an operator to do: delete, compact, defragment, and disarm the alarm. */
export async function reclaimQuota(members: readonly string[]): Promise<void> {
  const [address] = members;
  const { header } = await ask(address, "kv/deleterange", { key: BALLAST.key });
  await ask(address, "kv/compaction", { revision: header.revision, physical: true }).catch((error) => {
    if (!String(error).includes("has been compacted")) throw error;
  });
  for (const member of members) await ask(member, "maintenance/defragment", {});
  const { alarms = [] } = await ask(address, "maintenance/alarm", { action: "GET" });
  for (const alarm of alarms) await ask(address, "maintenance/alarm", { ...alarm, action: "DEACTIVATE" });
  await ask(address, "kv/put", { key: BALLAST.key });
}
