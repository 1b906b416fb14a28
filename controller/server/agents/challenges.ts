// A host that dies closes no connection, so its agent would count as present until its reports had been missed for 7 s.
// That is too long for a replica that has a standby. When a Link to such a target fails, its agent is challenged at once,
// and it is given up if it has not answered by the time that no Link to it is Up. Neither sign is enough by itself.
import { setTimeout as sleep } from "node:timers/promises";
import type { PortState } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { peerOf } from "../../reconcilers/steering/port-bindings.ts";
import type { Fleet } from "../../state/fleet.ts";
import { linksAt } from "../../state/indexes.ts";
import { isWatched } from "../../state/standbys.ts";
import { isUnheardByNeighbours } from "../../state/topology.ts";
import type { Dispatch } from "./dispatch.ts";
import type { Session } from "./session.ts";

/** One Link that fails is likelier to be a cut than a death, so the agent of a target with no other gets longer. */
const [CHALLENGE_MS, SINGLE_HOMED_CHALLENGE_MS] = [30, 80];
/** A dead host's Links go Down within this time of each other, and share one challenge. */
const SHARED_FOR_MS = 1000;

/** It stands for as long as the target has the same session, and nothing more is `heard` on that. */
interface Challenge {
  readonly session: Session | undefined;
  readonly heard: number | undefined;
  readonly ended: Promise<unknown>;
}

export class Challenges {
  readonly #recent = new Map<string, Challenge>();

  constructor(
    private readonly fleet: Fleet,
    private readonly dispatch: Pick<Dispatch, "sessionOf">,
  ) {}

  /** The watched neighbours whose Links a target's latest report is about to take Down. */
  suspects(target: string, before: readonly PortState[], ports: readonly PortState[]): string[] {
    return ports
      .filter(({ number, up }) => !up && before.some((earlier) => earlier.number === number && earlier.up))
      .flatMap(({ number }) => peerOf(this.fleet, { target, port: number })?.target ?? [])
      .filter((neighbour) => isWatched(this.fleet, neighbour));
  }

  /**
   * Resolves when a suspect's agent has answered, or its time is up. The report should wait for that, even if the agent
   * has hung up: the other Links then go Down in the same commit, and no paths are laid around the first for nothing.
   */
  async challenge(suspect: string): Promise<void> {
    await (this.#standing(suspect) ?? this.#begin(suspect)).ended;
  }

  /** Whether a suspect is to be given up. Ask once its challenge has ended, and the report is in the fleet. */
  hasFailed(suspect: string): boolean {
    return this.isUnanswered(suspect) && isUnheardByNeighbours(this.fleet, suspect);
  }

  isUnanswered(suspect: string): boolean {
    return this.#standing(suspect)?.session !== undefined;
  }

  #standing(target: string): Challenge | undefined {
    const [challenge, session] = [this.#recent.get(target), this.dispatch.sessionOf(target)];
    return challenge?.session === session && challenge?.heard === session?.heard ? challenge : undefined;
  }

  #begin(target: string): Challenge {
    const session = this.dispatch.sessionOf(target);
    const timeoutMs = this.fleet.lookup(linksAt, target).length === 1 ? SINGLE_HOMED_CHALLENGE_MS : CHALLENGE_MS;
    const challenge = { session, heard: session?.heard, ended: session?.isAlive(timeoutMs) ?? sleep(timeoutMs) };
    this.#recent.set(target, challenge);
    setTimeout(() => this.#recent.get(target) === challenge && this.#recent.delete(target), SHARED_FOR_MS).unref();
    return challenge;
  }
}
