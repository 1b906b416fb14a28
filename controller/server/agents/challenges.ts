// A host that dies closes no connection, so its agent would count as present until its reports had been missed for 7 s.
// That is too long for a replica that has a standby. When a Link to such a target fails, its agent is challenged at once,
// and it is given up if it has not answered by the time that no Link to it is Up. Neither sign is enough by itself.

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

const isFailing = ({ up, detoured }: PortState): boolean => !up || detoured;

export class Challenges {
  /** Each agent's last challenge. It stands for as long as nothing more is `heard` of the agent. */
  readonly #open = new WeakMap<Session, { readonly heard: number; hasExpired: boolean }>();

  constructor(
    private readonly fleet: Fleet,
    private readonly dispatch: Pick<Dispatch, "sessionOf">,
    private readonly giveUp: (target: string) => void,
  ) {}

  /** Call it when a target's latest ports have been taken into its Links. */
  notice(target: string, before: readonly PortState[], ports: readonly PortState[]): void {
    for (const port of ports.filter(isFailing)) {
      const earlier = before.find(({ number }) => number === port.number);
      if (earlier?.up === port.up && earlier.detoured === port.detoured) continue;
      const neighbour = peerOf(this.fleet, { target, port: port.number })?.target;
      const session = neighbour && isWatched(this.fleet, neighbour) && this.dispatch.sessionOf(neighbour);
      if (session) void this.#challenge(session);
    }
  }

  async #challenge(session: Session): Promise<void> {
    let challenge = this.#open.get(session);
    if (challenge?.heard !== session.heard) {
      challenge = { heard: session.heard, hasExpired: false };
      this.#open.set(session, challenge);
      const isSingleHomed = this.fleet.lookup(linksAt, session.target).length === 1;
      challenge.hasExpired = !(await session.isAlive(isSingleHomed ? SINGLE_HOMED_CHALLENGE_MS : CHALLENGE_MS));
    }
    const isSilent = challenge.hasExpired && this.dispatch.sessionOf(session.target) === session;
    if (isSilent && isUnheardByNeighbours(this.fleet, session.target)) this.giveUp(session.target);
  }
}
