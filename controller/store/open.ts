import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { FleetError, messageOf } from "../../base/fleet-error.ts";
import type { EtcdAddress } from "./etcd/address.ts";
import type { StoreBackend } from "./store.ts";

export const lmdbFolder = (dataDir: string): string => join(dataDir, "store");

export function makeDataFolder(dataDir: string): void {
  try {
    mkdirSync(dataDir, { recursive: true, mode: 0o700 });
  } catch (error) {
    throw new FleetError("failed_precondition", `cannot make ${dataDir} (${messageOf(error)}); give another --data`);
  }
}

/** Opens the store in etcd if one is given, and else the one in the data folder. Only its own library is loaded. */
export async function openBackend(
  dataDir: string,
  etcd: EtcdAddress | undefined,
  warn: (message: string) => void = console.warn,
): Promise<StoreBackend> {
  if (etcd) return (await import("./etcd/backend.ts")).openEtcd(etcd, warn);
  makeDataFolder(lmdbFolder(dataDir));
  return (await import("./lmdb.ts")).openLmdb(lmdbFolder(dataDir));
}
