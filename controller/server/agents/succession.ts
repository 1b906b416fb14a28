import { type AgentIdentity, type Health, Health_State } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";

/*
 * A copy of an agent's folder has its credential, so two agents may ask to follow one target. This decides between
 * them. An agent of the first release tells neither its identity nor, before it follows, its health.
 */

/** The reasons for which a blocked agent may be talking to the wrong switch, or is not its primary. */
const NOT_ITS_SWITCH = ["RivalPrimary", "WrongDevice", "ForeignPipeline"];

export interface Candidate {
  readonly agent?: AgentIdentity | undefined;
  readonly health?: Health | undefined;
}

export interface Situation {
  /** The agent that is following, if any. */
  readonly incumbent: Candidate | undefined;
  /** The folder of the last agent that had the switch, if one has. */
  readonly knownFolder: string | undefined;
  /** Whether that agent has been away so briefly that it may be restarting, while a copy waits for its place. */
  readonly isAwaited: boolean;
  /** Whether the newcomer has been refused before. It has then run beside the incumbent, and is not its successor. */
  readonly wasRefused: boolean;
}

export type Ruling =
  | "admit"
  /** Another agent has the target. */
  | "duplicate"
  /** No agent that works has the target, and the newcomer may have it once it has the switch. */
  | "unproven"
  /** The newcomer may have the target if the incumbent does not answer, and is a duplicate if it does. */
  | "challenge";

export function hasSwitch(health: Health | undefined): boolean {
  if (health?.state === Health_State.BLOCKED) return !NOT_ITS_SWITCH.includes(health.reason);
  return health?.state === Health_State.READY;
}

const lacksSwitch = (health: Health | undefined): boolean =>
  health !== undefined && health.state !== Health_State.STARTING && !hasSwitch(health);

/** A folder's lock lets a second process start only when the first has ended. */
function succeeds(later: AgentIdentity | undefined, earlier: AgentIdentity | undefined): boolean {
  if (!later || !earlier) return false;
  const sharesLock = later.lockScope !== "" && later.lockScope === earlier.lockScope && later.folder === earlier.folder;
  return later.process === earlier.process || sharesLock;
}

export function ruleOn({ agent, health }: Candidate, situation: Situation): Ruling {
  const { incumbent, knownFolder, isAwaited, wasRefused } = situation;
  const isStranger = agent !== undefined && knownFolder !== undefined && agent.folder !== knownFolder;
  const mayServe = !isStranger || hasSwitch(health);
  if (!incumbent) {
    if (isStranger && isAwaited) return "duplicate";
    return mayServe ? "admit" : "unproven";
  }
  if (succeeds(agent, incumbent.agent)) return "admit";
  const isVacant = lacksSwitch(incumbent.health);
  if (isVacant && (!agent || hasSwitch(health))) return "admit";
  if (mayServe && !wasRefused) return "challenge";
  return isVacant ? "unproven" : "duplicate";
}
