import { readFile } from "node:fs/promises";
import type { Command } from "commander";
import { decodeText } from "../base/decode-text.ts";
import { failedPrecondition, invalid, messageOf } from "../base/fleet-error.ts";
import { defaultControllerFolder } from "../client/find-access.ts";
import { type EtcdAddress, type EtcdUser, parseEtcdUrl } from "../controller/store/etcd/address.ts";
import { openBackend } from "../controller/store/open.ts";
import type { Store } from "../controller/store/store.ts";
import { readPem } from "./flags.ts";

export interface StoreFlags {
  data?: string;
  store?: EtcdAddress;
  storeCa?: string;
  storeCert?: string;
  storeKey?: string;
  storeUser?: string;
  storePasswordFile?: string;
}

export function withStoreFlags(command: Command): Command {
  // Commander's own refusal would repeat the argument, and with it any password.
  const parseStore = (url: string): EtcdAddress => {
    try {
      return parseEtcdUrl(url);
    } catch (error) {
      return command.error(`error: option '--store <url>' is invalid: ${messageOf(error)}`);
    }
  };
  return command
    .option("--data <dir>", "the controller's data folder (default: ~/.local/state/p4fleet/controller)")
    .option("--store <url>", "keep the store in etcd://HOST:PORT[,HOST:PORT...][/PREFIX], or etcds://", parseStore)
    .option("--store-ca <file>", "the certificate to trust for etcds://")
    .option("--store-cert <file>", "the certificate to show etcd")
    .option("--store-key <file>", "its key")
    .option("--store-user <name>", "the user to log in to etcd as (default: $P4FLEET_STORE_USER)")
    .option(
      "--store-password-file <file>",
      "a file with that user's password (default: the password in $P4FLEET_STORE_PASSWORD)",
    );
}

export async function etcdFrom(flags: StoreFlags): Promise<EtcdAddress | undefined> {
  const { store, storeCa, storeCert, storeKey, storeUser, storePasswordFile } = flags;
  const [ca, cert, key] = await Promise.all([storeCa, storeCert, storeKey].map(readPem));
  if ((ca || cert || key) && !store?.tls)
    throw invalid("certificates for etcd need a --store that starts with etcds://");
  if (!cert !== !key) throw invalid("a certificate for etcd needs both --store-cert and --store-key");
  if (!store && (storeUser ?? storePasswordFile) !== undefined) throw invalid("a user of etcd needs --store");
  return store && { ...store, tls: store.tls && { ca, cert, key }, user: await userFrom(flags) };
}

async function userFrom({ storeUser, storePasswordFile: file }: StoreFlags): Promise<EtcdUser | undefined> {
  const name = storeUser ?? process.env.P4FLEET_STORE_USER;
  // A variable that was filled from a file may have kept its line end.
  const password = process.env.P4FLEET_STORE_PASSWORD?.replace(/[\r\n]+$/, "");
  const sources = "in --store-password-file or P4FLEET_STORE_PASSWORD";
  if (!name) {
    if (file === undefined && !password) return undefined;
    throw invalid("a password for etcd needs a user; give --store-user or P4FLEET_STORE_USER");
  }
  // etcdctl takes USER:PASSWORD, so the name is not repeated.
  if (name.includes(":")) throw invalid(`etcd's user cannot be USER:PASSWORD; give the password ${sources}`);
  if (file === undefined) {
    if (!password) throw invalid(`etcd's user ${name} needs a password; give it ${sources}`);
    return { name, readPassword: async () => password };
  }
  // A bad file is refused now, and not at the first login.
  await readPasswordFile(file);
  return { name, readPassword: () => readPasswordFile(file) };
}

/** Reads the file's one line. No refusal repeats `path`, which may be the password itself, given by mistake. */
async function readPasswordFile(path: string): Promise<string> {
  const bytes = await readFile(path).catch(({ code }: NodeJS.ErrnoException) => {
    throw invalid(`cannot read the file that --store-password-file names (${code}); check its path and permissions`);
  });
  const [password, ...more] = decodeText(bytes, "the password file").match(/[^\r\n]+/g) ?? [];
  if (password !== undefined && more.length === 0) return password;
  throw invalid(
    `the file that --store-password-file names ${password ? "has several lines" : "is empty"}; put only the password in it`,
  );
}

/** Works on a store that no controller is leading. */
export async function withOfflineStore<T>(flags: StoreFlags, work: (store: Store) => Promise<T>): Promise<T> {
  const etcd = await etcdFrom(flags);
  const backend = await openBackend(flags.data ?? defaultControllerFolder(), etcd && { ...etcd, compacts: false });
  try {
    const store = await backend.lead();
    if (!store) throw failedPrecondition("a controller is leading that store; stop all of its controllers first");
    return await work(store);
  } finally {
    await backend.close();
  }
}
