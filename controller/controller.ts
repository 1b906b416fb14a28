import { join } from "node:path";
import type { Logger } from "pino";
import { isLoopback } from "../base/loopback.ts";
import type { Access } from "../client/access-file.ts";
import type { Listen } from "./server/http/listener.ts";
import { LeaderElector } from "./server/leader-elector.ts";
import { auditTo } from "./server/security/audit.ts";
import { DEFAULT_LIMITS, type Limits } from "./server/security/authorizer.ts";
import { BootstrapTokens } from "./server/security/bootstrap-tokens.ts";
import { type Identity, ownIdentity } from "./server/security/certificate.ts";
import type { EtcdAddress } from "./store/etcd/address.ts";
import { makeDataFolder, openBackend } from "./store/open.ts";

export interface ControllerOptions {
  readonly listen: Listen;
  readonly dataDir: string;
  /** Without etcd, the store is LMDB in the data folder. */
  readonly etcd?: EtcdAddress | undefined;
  readonly log: Logger;
  /** `true` makes a self-signed certificate. A controller that listens beyond loopback always uses TLS. */
  readonly tls?: Identity | true | undefined;
  /** The HOST or HOST:PORT to write into admin.json and agent.json, if clients cannot dial the one listened on. */
  readonly advertise?: string | undefined;
  readonly limits?: Partial<Limits> | undefined;
  /** The time in ms since 1970. */
  now?(): number;
}

export interface Controller {
  /** What the controller first wrote into the admin.json and agent.json in its data folder. */
  readonly admin: Access;
  readonly agent: Access;
  stop(): Promise<void>;
}

/** Starts a controller, and resolves once it is listening. By then it leads, unless another controller does. */
export async function startController(options: ControllerOptions): Promise<Controller> {
  const { dataDir, log, now = Date.now } = options;
  makeDataFolder(dataDir);
  const backend = await openBackend(dataDir, options.etcd, (message) => log.warn(message));
  const audit = auditTo(join(dataDir, "audit.jsonl"), now, log);
  const elector = new LeaderElector({ backend, limits: { ...DEFAULT_LIMITS, ...options.limits }, audit, log, now });
  try {
    const tls = options.tls ?? (isLoopback(options.listen.host) ? undefined : true);
    const identity = tls === true ? await ownIdentity(backend) : tls;
    const url = new URL(await elector.listen(options.listen, identity));
    url.host = options.advertise ?? url.host;
    const tokens = await BootstrapTokens.grant(backend, dataDir, { address: url.origin, ...identity?.trust }, now());
    await elector.run(url.origin, (others) => tokens.write(others));
    log.info({ address: url.origin, dataDir }, "the controller is listening");
    return { admin: tokens.admin, agent: tokens.agent, stop: () => elector.close() };
  } catch (error) {
    await elector.close();
    throw error;
  }
}
