import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { Health_State } from "../proto/gen/p4fleet/v1/agent_pb.ts";
import { type Alarm, createAlarm } from "./alarm.ts";

/** While the controller is away, older notices give way. They are all in the log. */
const MAX_NOTICES = 100;

export interface Health {
  readonly state: Health_State;
  readonly reason: string;
  readonly message: string;
}

export interface Notice {
  /** The resident that the notice is about, or empty for the target. */
  readonly uid: string;
  readonly warning: boolean;
  readonly reason: string;
  readonly message: string;
}

/** Which Assignment the switch holds, and how its residents fare. */
export interface Holding {
  readonly generation: bigint;
  readonly residents: { uid: string; loaded: boolean; error: string }[];
}

export const HOLDING_NOTHING: Holding = { generation: 0n, residents: [] };

export const blockedBy = ({ reason, message }: { reason: string; message: string }): Health => ({
  state: Health_State.BLOCKED,
  reason,
  message,
});

/** What the agent has to tell. It logs each change once, and rings `changed`. */
export interface Status {
  readonly changed: Alarm;
  current(): Holding & { health: Health; notices: Notice[] };
  /** Without `holding`, the switch is taken to hold what it did. */
  setSwitch(health: Health, holding?: Holding): void;
  /** Why the controller's latest Assignment was not taken, or undefined if it was. */
  setRejection(rejection: { reason: string; message: string } | undefined): void;
  notify(notice: Notice): void;
  /** Forgets notices that the controller has taken. */
  delivered(notices: readonly Notice[]): void;
}

export function createStatus(log: Logger): Status {
  const changed = createAlarm();
  let health: Health = {
    state: Health_State.STARTING,
    reason: "Starting",
    message: "the agent has not reached its switch yet",
  };
  let holding = HOLDING_NOTHING;
  let rejection: Health | undefined;
  let notices: Notice[] = [];

  return {
    changed,
    current() {
      if (!rejection) return { health, ...holding, notices };
      // The generation that the switch holds counts in another history, and would pass for an acknowledgement.
      return { health: health.state === Health_State.UNREACHABLE ? health : rejection, ...HOLDING_NOTHING, notices };
    },
    setSwitch(nextHealth, { generation, residents } = holding) {
      const next = { generation, residents };
      const isNews = !isDeepStrictEqual(nextHealth, health);
      if (!isNews && isDeepStrictEqual(next, holding)) return;
      if (isNews) log[nextHealth.state === Health_State.READY ? "info" : "warn"](nextHealth.message);
      for (const { uid, error } of residents) {
        const isKnown = holding.residents.some((old) => old.uid === uid && old.error === error);
        if (error && !isKnown) log.warn({ uid }, `an NF gets no traffic: ${error}`);
      }
      [health, holding] = [nextHealth, next];
      changed.ring();
    },
    setRejection(why) {
      const next = why && blockedBy(why);
      if (isDeepStrictEqual(next, rejection)) return;
      if (next) log.warn(next.message);
      rejection = next;
      changed.ring();
    },
    notify(notice) {
      log[notice.warning ? "warn" : "info"](notice.message);
      notices = [...notices, notice].slice(-MAX_NOTICES);
      changed.ring();
    },
    delivered(sent) {
      notices = notices.filter((notice) => !sent.includes(notice));
    },
  };
}
