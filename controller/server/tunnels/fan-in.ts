import type { ServerResponse } from "node:http";
import type { WebSocket } from "ws";
import { messageOf } from "../../../base/fleet-error.ts";
import type { Caller } from "../security/credentials.ts";
import { hangUp } from "./pipe.ts";
import type { Destination, Relay } from "./relay.ts";

const RETRY_MS = 1000;

interface Branch {
  readonly destination: Destination;
  socket?: WebSocket | undefined;
  isDialling?: boolean;
  /** What keeps it from being open, as the user is told. */
  trouble?: string | undefined;
}

/**
 * Relays what several agents say to one user, who is told in text when one cannot be heard, and when it can again.
 * The user's first message goes to them all and asks them to finish. The tunnel closes when they have.
 */
export class FanIn<Place> {
  readonly #branches = new Map<string, Branch>();
  #user: WebSocket | undefined;
  #isFinishing = false;

  constructor(
    private readonly relay: Relay,
    private readonly caller: Caller,
    private readonly destinationOf: (place: Place) => Destination,
  ) {}

  /** Gives the user's end, once each place has been tried. It rejects if none of them could be reached. */
  async open(response: ServerResponse, places: ReadonlyMap<string, Place>): Promise<WebSocket> {
    this.lead(places);
    const branches = [...this.#branches.values()];
    const outcomes = await Promise.allSettled(branches.map((branch) => this.#summon(branch)));
    const failures = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason] : []));
    try {
      if (failures.length === branches.length) throw failures[0];
      this.#user = this.relay.accept(response);
    } catch (error) {
      this.lead(new Map());
      throw error;
    }
    const user = this.#user;
    for (const { socket } of branches) if (socket) this.relay.pipe(socket, user, this.caller);
    const retries = setInterval(() => this.#dial(), RETRY_MS).unref();
    user.once("message", (message: Buffer) => this.#finish(message)).resume();
    return user.once("close", () => {
      clearInterval(retries);
      this.lead(new Map());
    });
  }

  /** From now on it leads to these places. The others are cut off at once, since they may be someone else's. */
  lead(places: ReadonlyMap<string, Place>): void {
    for (const [key, branch] of this.#branches) {
      if (places.has(key)) continue;
      this.#branches.delete(key);
      branch.socket?.terminate();
    }
    for (const [key, place] of places)
      if (!this.#branches.has(key)) this.#branches.set(key, { destination: this.destinationOf(place) });
    this.#dial();
  }

  #dial(): void {
    const user = this.#user;
    if (!user || this.#isFinishing) return;
    for (const branch of this.#branches.values()) {
      if (branch.socket || branch.isDialling) continue;
      this.#summon(branch).then(
        (socket) => {
          if (this.#isFinishing || !this.#isWanted(branch)) return socket.terminate();
          this.relay.pipe(socket, user, this.caller);
          this.#tell(branch, undefined);
        },
        (error: unknown) => this.#tell(branch, messageOf(error)),
      );
    }
  }

  async #summon(branch: Branch): Promise<WebSocket> {
    branch.isDialling = true;
    const { socket, release } = await this.relay.summon(this.caller, branch.destination).finally(() => {
      branch.isDialling = false;
    });
    branch.socket = socket.once("close", () => {
      release();
      branch.socket = undefined;
      if (this.#isFinishing) this.#closeIfDone();
      else this.#tell(branch, "its agent has hung up");
    });
    return socket;
  }

  #isWanted(branch: Branch): boolean {
    return [...this.#branches.values()].includes(branch);
  }

  /** The user hears once of each gap, and of its end. */
  #tell(branch: Branch, trouble: string | undefined): void {
    const { target } = branch.destination;
    if (this.#isWanted(branch) && !branch.trouble !== !trouble)
      this.#user?.send(trouble ? `nothing comes from ${target} for now: ${trouble}` : `${target} is heard again`);
    branch.trouble = trouble;
  }

  #finish(message: Buffer): void {
    this.#isFinishing = true;
    for (const { socket } of this.#branches.values()) socket?.send(message);
    this.#closeIfDone();
  }

  #closeIfDone(): void {
    if (this.#user && [...this.#branches.values()].every(({ socket }) => !socket)) hangUp(this.#user);
  }
}
