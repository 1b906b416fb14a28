import type { RequestListener } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { FleetError, messageOf } from "../base/fleet-error.ts";
import { isLoopback } from "../base/loopback.ts";
import type { Access } from "../client/access-file.ts";
import { CONTROLLERS_HEADER } from "../client/leader-resolver.ts";
import { createHandler } from "./server/http/handler.ts";
import { type Listen, type Listener, listen } from "./server/http/listener.ts";
import { healthPages } from "./server/monitoring/pages.ts";
import { auditTo } from "./server/security/audit.ts";
import { DEFAULT_LIMITS, type Limits } from "./server/security/authorizer.ts";
import { type Identity, ownIdentity } from "./server/security/certificate.ts";
import { FirstTokens } from "./server/security/first-tokens.ts";
import { startTerm, type Term, type TermOptions } from "./server/term.ts";
import type { EtcdAddress } from "./store/etcd/address.ts";
import { makeDataFolder, openBackend } from "./store/open.ts";
import type { Store } from "./store/store.ts";

/** How often a standby asks whether it may lead. The leader asks less often who else is there. */
const STANDBY_POLL_MS = 200;
const LEADER_POLL_MS = 1000;

export interface ControllerOptions {
  readonly listen: Listen;
  readonly dataDir: string;
  /** With none, the store is in the data folder. */
  readonly etcd?: EtcdAddress | undefined;
  readonly log: Logger;
  /** True makes a certificate. Beyond loopback there is always TLS. */
  readonly tls?: Identity | true | undefined;
  /** The HOST or HOST:PORT to write into admin.json and agent.json, if clients cannot dial the one listened on. */
  readonly advertise?: string | undefined;
  readonly limits?: Partial<Limits> | undefined;
  /** The time in ms since 1970. */
  now?(): number;
}

export interface Controller {
  /** What it first wrote into the admin.json and agent.json in its data folder. */
  readonly admin: Access;
  readonly agent: Access;
  stop(): Promise<void>;
}

/** Resolves once it listens, as the leader if no other controller is. */
export async function startController(options: ControllerOptions): Promise<Controller> {
  const { dataDir, log, now = Date.now } = options;
  makeDataFolder(dataDir);
  const backend = await openBackend(dataDir, options.etcd);
  const audit = auditTo(join(dataDir, "audit.jsonl"), now, log);
  const elector = new LeaderElector({ backend, limits: { ...DEFAULT_LIMITS, ...options.limits }, audit, log, now });
  try {
    const tls = options.tls ?? (isLoopback(options.listen.host) ? undefined : true);
    const identity = tls === true ? await ownIdentity(backend) : tls;
    const url = new URL(await elector.listen(options.listen, identity));
    url.host = options.advertise ?? url.host;
    const tokens = await FirstTokens.grant(backend, dataDir, { address: url.origin, ...identity?.trust }, now());
    await elector.run(url.origin, (others) => tokens.write(others));
    log.info({ address: url.origin, dataDir }, "the controller is listening");
    return { admin: tokens.admin, agent: tokens.agent, stop: () => elector.close() };
  } catch (error) {
    await elector.close();
    throw error;
  }
}

/** Stands by until it may lead, leads until it may not, and then stands by again. */
class LeaderElector {
  readonly #closing = new AbortController();
  readonly #standby: RequestListener;
  #listener: Listener | undefined;
  #leading: { store: Store; term: Term } | undefined;
  #peers = "";
  /** Why its last try to lead failed. */
  #complaint: string | undefined;
  #running: Promise<void> | undefined;
  #ending: Promise<void> | undefined;

  constructor(private readonly options: TermOptions) {
    const reason = "this controller is not the leader";
    this.#standby = createHandler({
      log: options.log,
      pages: new Map(healthPages(reason)),
      admit: (_request, response) => {
        response.setHeader("retry-after", "1");
        const why = this.#complaint
          ? `and cannot become it: ${this.#complaint}`
          : "and no leader answered; check the other controllers and etcd";
        throw new FleetError("unavailable", `${reason}, ${why}`);
      },
    });
  }

  async listen(where: Listen, identity: Identity | undefined): Promise<string> {
    this.#listener = await listen(where, identity, (request, response) => {
      if (this.#peers.includes(",")) response.setHeader(CONTROLLERS_HEADER, this.#peers);
      (this.#leading?.term.handle ?? this.#standby)(request, response);
    });
    return this.#listener.address;
  }

  /** Resolves after its first try to lead, and goes on in the background. */
  async run(address: string, onPeers: (others: string[]) => void): Promise<void> {
    const { backend, log } = this.options;
    const round = async (): Promise<void> => {
      const all = await backend.announce(address);
      if (!this.#leading) await this.#tryToLead();
      if (all.join() !== this.#peers) onPeers(all.filter((each) => each !== address));
      this.#peers = all.join();
    };
    const { signal } = this.#closing;
    const complain = (failure: string | undefined): void => {
      if (failure && failure !== this.#complaint && !signal.aborted)
        log.warn(`${failure}. The controller keeps trying`);
      this.#complaint = failure;
    };
    await round().catch((error: unknown) => {
      // A store that is full now may have room later.
      if (!(error instanceof FleetError && error.code === "unavailable")) throw error;
      complain(error.message);
    });
    if (!this.#leading && !this.#complaint) log.info("another controller leads, and this one stands by");

    const pause = (): Promise<boolean> =>
      sleep(this.#leading ? LEADER_POLL_MS : STANDBY_POLL_MS, true, { signal }).catch(() => false);
    this.#running = (async () => {
      while (await pause()) complain(await round().then(() => undefined, messageOf));
    })();
  }

  async close(): Promise<void> {
    if (this.#closing.signal.aborted) return;
    this.#closing.abort();
    await this.#stepDown();
    await this.#listener?.close();
    await this.options.backend.close();
    await this.#running;
  }

  async #tryToLead(): Promise<void> {
    const { backend, log } = this.options;
    await this.#ending;
    const store = await backend.lead();
    if (!store) return;
    const term = await startTerm(store, this.options);
    if (store.lost.aborted || this.#closing.signal.aborted) return term.end();
    this.#leading = { store, term };
    log.info({ epoch: store.epoch }, "this controller leads");
    store.lost.addEventListener("abort", () => {
      if (this.#leading?.store !== store) return;
      log.warn(messageOf(store.lost.reason));
      void this.#stepDown();
      this.#listener?.hangUp();
    });
  }

  #stepDown(): Promise<void> | undefined {
    this.#ending = this.#leading?.term.end() ?? this.#ending;
    this.#leading = undefined;
    return this.#ending;
  }
}
