import type { RequestListener } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { FleetError, messageOf } from "../../base/fleet-error.ts";
import { CONTROLLERS_HEADER } from "../../client/leader-resolver.ts";
import type { Store } from "../store/store.ts";
import { createHandler } from "./http/handler.ts";
import { type Listen, type Listener, listen } from "./http/listener.ts";
import { healthPages } from "./monitoring/pages.ts";
import type { Identity } from "./security/certificate.ts";
import { startTerm, type Term, type TermOptions } from "./term.ts";

/** How often a standby asks whether it may lead. The leader asks less often who else is there. */
const STANDBY_POLL_MS = 200;
const LEADER_POLL_MS = 1000;

/**
 * Competes for leadership, and sends each request to the current term. The controller stands by until the store lets
 * it lead, starts a term, and stands by again when the store is lost. A standby refuses all but the health checks.
 */
export class LeaderElector {
  readonly #closing = new AbortController();
  readonly #standby: RequestListener;
  #listener: Listener | undefined;
  #leading: { store: Store; term: Term } | undefined;
  #peers = "";
  /** Why the last attempt to lead failed. */
  #failure: string | undefined;
  #running: Promise<void> | undefined;
  #ending: Promise<void> | undefined;

  constructor(private readonly options: TermOptions) {
    const reason = "this controller is not the leader";
    this.#standby = createHandler({
      log: options.log,
      pages: new Map(healthPages(reason)),
      admit: (_request, response) => {
        response.setHeader("retry-after", "1");
        const why = this.#failure
          ? `and cannot become it: ${this.#failure}`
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

  /** Resolves after the first attempt to lead, and keeps polling in the background. */
  async run(address: string, onPeers: (others: string[]) => void): Promise<void> {
    const { backend, log } = this.options;
    const poll = async (): Promise<void> => {
      const all = await backend.announce(address);
      if (!this.#leading) await this.#tryToLead();
      if (all.join() !== this.#peers) onPeers(all.filter((each) => each !== address));
      this.#peers = all.join();
    };
    const { signal } = this.#closing;
    const noteFailure = (failure: string | undefined): void => {
      if (failure && failure !== this.#failure && !signal.aborted) log.warn(`${failure}. The controller keeps trying`);
      this.#failure = failure;
    };
    await poll().catch((error: unknown) => {
      // A store that is full now may have room later.
      if (!(error instanceof FleetError && error.code === "unavailable")) throw error;
      noteFailure(error.message);
    });
    if (!this.#leading && !this.#failure) log.info("another controller leads, and this one stands by");

    const pause = (): Promise<boolean> =>
      sleep(this.#leading ? LEADER_POLL_MS : STANDBY_POLL_MS, true, { signal }).catch(() => false);
    this.#running = (async () => {
      while (await pause()) noteFailure(await poll().then(() => undefined, messageOf));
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
