import type { Command } from "commander";
import { failedPrecondition, invalid } from "../base/fleet-error.ts";
import { defaultControllerFolder } from "../client/find-access.ts";
import { type EtcdAddress, parseEtcdUrl } from "../controller/store/etcd/address.ts";
import { openBackend } from "../controller/store/open.ts";
import type { Store } from "../controller/store/store.ts";
import { asFlag, readPem } from "./flags.ts";

export interface StoreFlags {
  data?: string;
  store?: EtcdAddress;
  storeCa?: string;
  storeCert?: string;
  storeKey?: string;
}

export function withStoreFlags(command: Command): Command {
  return command
    .option("--data <dir>", "the controller's data folder (default: ~/.local/state/p4fleet/controller)")
    .option(
      "--store <url>",
      "keep the store in etcd://HOST:PORT[,HOST:PORT...][/PREFIX], or etcds://",
      asFlag(parseEtcdUrl),
    )
    .option("--store-ca <file>", "the certificate to trust for etcds://")
    .option("--store-cert <file>", "the certificate to show etcd")
    .option("--store-key <file>", "its key");
}

export async function etcdFrom({ store, storeCa, storeCert, storeKey }: StoreFlags): Promise<EtcdAddress | undefined> {
  const [ca, cert, key] = await Promise.all([storeCa, storeCert, storeKey].map(readPem));
  if (!ca && !cert && !key) return store;
  if (!store?.tls) throw invalid("certificates for etcd need a --store that starts with etcds://");
  if (!cert !== !key) throw invalid("a certificate for etcd needs both --store-cert and --store-key");
  return { ...store, tls: { ca, cert, key } };
}

/** Works on a store that no controller is leading. */
export async function withOfflineStore<T>(flags: StoreFlags, work: (store: Store) => Promise<T>): Promise<T> {
  const backend = await openBackend(flags.data ?? defaultControllerFolder(), await etcdFrom(flags));
  try {
    const store = await backend.lead();
    if (!store) throw failedPrecondition("a controller is leading that store; stop all of its controllers first");
    return await work(store);
  } finally {
    await backend.close();
  }
}
