import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { FleetError } from "../base/fleet-error.ts";
import { Health_State, type ReportRequest, type ResidentState } from "../proto/gen/p4fleet/v1/agent_pb.ts";
import { type Alarm, createAlarm } from "./waits.ts";

/** While the controller is away, older notices give way. They are all in the log. */
const MAX_NOTICES = 100;

/** The fields of a message in the agent's report. */
export type Fields<Message> = Readonly<Omit<NonNullable<Message>, "$typeName" | "$unknown">>;
export type Health = Fields<ReportRequest["health"]>;
export type Notice = Fields<ReportRequest["notices"][number]>;
export type RefusedRule = Fields<ReportRequest["refusedRules"][number]>;

/** Which Assignment the switch holds, and how its residents fare. */
export interface Holding {
  readonly generation: bigint;
  readonly residents: Pick<ResidentState, "uid" | "loaded" | "error">[];
  readonly refusedRules: RefusedRule[];
  /** What the switch cannot read, in words. Empty if it reads all. */
  readonly unreadable: string;
}

export const HOLDING_NOTHING: Holding = { generation: 0n, residents: [], refusedRules: [], unreadable: "" };

/** Why the agent may not or cannot program a switch that answers. It becomes the target's health. */
export class Blocked extends FleetError {
  constructor(
    /** One word, such as ForeignPipeline. */
    readonly reason: string,
    message: string,
  ) {
    super("failed_precondition", message);
  }
}

/** The switch took a pipeline and would not swap it in. */
export class CommitRefused extends Blocked {
  constructor(refusal: FleetError) {
    super(
      "PushFailed",
      `${refusal.message}. The pipeline from before cannot be restored or changed, though it may still forward; restart the switch`,
    );
  }
}

export const blockedBy = ({ reason, message }: Omit<Health, "state">): Health => ({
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
  setRejection(rejection: Blocked | undefined): void;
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
    setSwitch(nextHealth, { generation, residents, refusedRules, unreadable } = holding) {
      const next = { generation, residents, refusedRules, unreadable };
      const isNews = !isDeepStrictEqual(nextHealth, health);
      if (!isNews && isDeepStrictEqual(next, holding)) return;
      if (isNews) log[nextHealth.state === Health_State.READY ? "info" : "warn"](nextHealth.message);
      for (const { uid, error } of residents) {
        const isKnown = holding.residents.some((old) => old.uid === uid && old.error === error);
        if (error && !isKnown) log.warn({ uid }, `an NF gets no traffic: ${error}`);
      }
      if (refusedRules.length > holding.refusedRules.length)
        log.warn(`the switch refuses entries of ${refusedRules.length} rules and paths: ${refusedRules[0]?.reason}`);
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
