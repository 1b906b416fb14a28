import { setFlagsFromString } from "node:v8";
import { type Command, Option } from "commander";
import { invalid } from "../../base/fleet-error.ts";
import { defaultControllerFolder } from "../../client/find-access.ts";
import { startController } from "../../controller/controller.ts";
import { loadPlugins } from "../../controller/scheduler/plugins.ts";
import type { Listen } from "../../controller/server/http/listener.ts";
import { DEFAULT_LIMITS } from "../../controller/server/security/authorizer.ts";
import { type Identity, suppliedIdentity } from "../../controller/server/security/certificate.ts";
import { parseQuantity } from "../../resources/quantity.ts";
import { interrupted } from "../exit.ts";
import { asFlag, parseListen, readPem, repeated } from "../flags.ts";
import { createLog, logLevelFlag } from "../log.ts";
import { etcdFrom, type StoreFlags, withStoreFlags } from "../store-flags.ts";

const DEFAULT_LISTEN = "127.0.0.1:7400";

interface Flags extends StoreFlags {
  listen: Listen;
  storeCompaction: boolean;
  plugin?: string[];
  tls?: true;
  tlsCert?: string;
  tlsKey?: string;
  tlsCa?: string;
  advertise?: string;
  maxRequest: number;
  rateLimit: number;
  logLevel: string;
}

export function define(command: Command): void {
  const listen = new Option("--listen <host:port>", "where to serve the API; port 0 takes a free one");
  withStoreFlags(command)
    .description("run the controller")
    .addOption(listen.argParser(asFlag<Listen>(parseListen)).default(parseListen(DEFAULT_LISTEN), DEFAULT_LISTEN))
    .option("--no-store-compaction", "leave it to others to compact etcd's history, as in a cluster that they share")
    .option("--plugin <file>", "a JavaScript module of scheduler filters and weighers; may be repeated", repeated)
    .option("--advertise <host[:port]>", "the address to write into admin.json and agent.json", asFlag(parseAdvertised))
    .option("--tls", "use TLS on loopback too; beyond it, TLS is always on")
    .option("--tls-cert <file>", "a certificate chain in PEM, in place of the one that the controller makes")
    .option("--tls-key <file>", "its key")
    .option("--tls-ca <file>", "the root that clients should trust (default: the chain's, or the system's)")
    .option(
      "--max-request <bytes>",
      "the largest request, such as 128Mi",
      asFlag(parseLimit),
      DEFAULT_LIMITS.requestBytes,
    )
    .option("--rate-limit <n>", "calls a second for each tenant", asFlag(parseLimit), DEFAULT_LIMITS.callsPerSecond)
    .addOption(logLevelFlag())
    .action(run);
}

async function run(flags: Flags): Promise<void> {
  // On a machine with much memory, V8 would let the heap grow to four times what is live before it collects.
  setFlagsFromString("--heap-growing-percent=50");
  const stopped = interrupted();
  await loadPlugins(flags.plugin ?? []);
  const etcd = await etcdFrom(flags);
  const controller = await startController({
    listen: flags.listen,
    dataDir: flags.data ?? defaultControllerFolder(),
    etcd: etcd && { ...etcd, compacts: flags.storeCompaction },
    log: createLog("controller", flags.logLevel),
    tls: (await identityFrom(flags)) ?? flags.tls,
    advertise: flags.advertise,
    limits: { requestBytes: flags.maxRequest, callsPerSecond: flags.rateLimit },
  });
  await stopped;
  await controller.stop();
}

async function identityFrom({ tlsCert, tlsKey, tlsCa }: Flags): Promise<Identity | undefined> {
  const [cert, key, ca] = await Promise.all([tlsCert, tlsKey, tlsCa].map(readPem));
  if (!cert && !key && !ca) return undefined;
  if (!cert || !key) throw invalid("a certificate of your own needs both --tls-cert and --tls-key");
  return suppliedIdentity({ cert: String(cert), key: String(key), ca: ca?.toString() });
}

function parseLimit(text: string): number {
  const limit = parseQuantity(text);
  if (limit < 1 || limit >= 2 ** 32) throw invalid("write a number from 1 to below 4Gi");
  return Math.floor(limit);
}

function parseAdvertised(text: string): string {
  if (/[/@?#]/.test(text) || !URL.canParse(`https://${text}`)) throw invalid("write HOST or HOST:PORT");
  return text;
}
