import { FleetError } from "../../base/fleet-error.ts";
import { inTurn } from "../../base/in-turn.ts";
import { Blocked } from "../blocked.ts";
import type { DataFolder } from "../data-folder.ts";
import { linksInUse } from "../fabric/steering.ts";
import type { Settings } from "../options.ts";
import type { Session } from "../p4runtime/session.ts";
import type { Holding, Notice } from "../status.ts";
import { type Answer, answer } from "./answer.ts";
import { attach, type Found } from "./attach.ts";
import { createCatalog, type Nf, versionOf } from "./catalog.ts";
import { inForce, nextExpiryMs } from "./expiry.ts";
import { fill } from "./fill.ts";
import { holds } from "./layout.ts";
import { mirrorsOf, type Pipeline } from "./pipeline.ts";
import { CommitRefused, push, wantedLayout } from "./push.ts";
import type { Round } from "./round.ts";

export interface Converged extends Holding {
  /** When the Assignment next changes by itself, in ms since 1970. */
  readonly untilMs: number;
  readonly endpointPorts: readonly number[];
  readonly linksInUse: readonly number[];
  /** How many entries the switch holds. */
  readonly entries: number;
}

/** Owns what is on the switch. Its calls run one at a time, since a read means something else during a push. */
export interface PipelineReconciler {
  /** Makes the switch equal to the stored Assignment. It trusts its mirror unless `audit` is set or the session is new. */
  converge(session: Session, options: { audit: boolean }): Promise<Converged>;
  answer(uid: string): Promise<Answer>;
}

export interface ReconcilerEvents {
  notify(notice: Notice): void;
  /** Runs a push, during which the switch may stall. */
  pushing<T>(work: () => Promise<T>): Promise<T>;
}

export function createPipelineReconciler(
  settings: Settings,
  folder: DataFolder,
  events: ReconcilerEvents,
): PipelineReconciler {
  const queue = inTurn();
  const decode = createCatalog(settings);
  const firstGeneration = folder.state.assignment?.generation;
  /** What the switch has refused, by a resident's version. */
  let blames = new Map<string, { part: "program" | "entries"; error: string }>();
  let last: Pipeline | undefined;
  /** Undefined while the switch must be looked at before anything is written. */
  let found: Found | undefined;
  let lastRound: Round | undefined;
  let owesCommit = false;

  function withBlame(nf: Nf): Nf {
    const { part, error = nf.error } = blames.get(versionOf(nf.resident)) ?? {};
    if (error === undefined) return nf;
    // On a Shared target the program stays, so that mending its entries needs no relink. No fabric guards a Dedicated one.
    const isLoaded = part !== "program" && settings.mode === "shared";
    return { resident: nf.resident, program: isLoaded ? nf.program : undefined, error };
  }

  function needsPush(round: Round, running: Found): boolean {
    const wanted = wantedLayout(round);
    if (settings.mode === "shared") {
      return typeof running === "string" || !wanted.residents.every((resident) => holds(running.layout, resident));
    }
    if (wanted.residents.length === 0 && (running === "empty" || !settings.driver.idle)) return false;
    return typeof running === "string" || running.layout.cookie !== wanted.cookie;
  }

  /** Returns the fabric's refusal, if any. */
  async function play(round: Round, isInSync: boolean): Promise<string | undefined> {
    found ??= await attach(round, { last, isInSync, owesCommit });
    owesCommit = false;
    last = typeof found === "string" ? undefined : found;
    if (needsPush(round, found)) {
      const old = last;
      found = undefined;
      const blamed = blames.size;
      found = await events.pushing(() => push(round, old));
      last = found ?? old;
      if (blames.size > blamed) return undefined;
    }
    return last && fill(round, last);
  }

  async function converge(session: Session): Promise<Converged> {
    const {
      state: { assignment },
      blobs,
    } = folder;
    const steering = inForce(assignment, Date.now());
    const decoded = decode(steering.residents, blobs);
    const versions = new Set(steering.residents.map(versionOf));
    blames = new Map([...blames].filter(([version]) => versions.has(version)));
    const isInSync = assignment?.generation === firstGeneration && nextExpiryMs(inForce(assignment, 0)) > Date.now();
    const blame: Round["blame"] = ({ resident }, part, error) => blames.set(versionOf(resident), { part, error });

    for (;;) {
      const round = {
        settings,
        folder,
        session,
        blobs,
        steering,
        nfs: decoded.map(withBlame),
        notify: events.notify,
        blame,
      };
      lastRound = round;
      const blamed = blames.size;
      const fault = await play(round, isInSync);
      if (blames.size > blamed || found === undefined) continue;
      if (fault)
        throw new Blocked("RuleRefused", `${fault}; the fabric's tables may be full, so remove some FlowRules`);
      return {
        generation: assignment?.generation ?? 0n,
        residents: round.nfs.map(({ resident, error = "" }) => ({
          uid: resident.uid,
          loaded: holds(last?.layout, resident),
          error,
        })),
        untilMs: nextExpiryMs(steering),
        endpointPorts: steering.endpointPorts,
        linksInUse: linksInUse(steering),
        entries: last ? mirrorsOf(last).reduce((sum, mirror) => sum + mirror.size(), 0) : 0,
      };
    }
  }

  return {
    converge: (session, { audit }) =>
      queue(async () => {
        if (session !== lastRound?.session) blames.clear();
        if (audit || session !== lastRound?.session) found = undefined;
        try {
          return await converge(session);
        } catch (error) {
          found = undefined;
          owesCommit ||= error instanceof CommitRefused;
          // When even the bare fabric is refused, the residents were not at fault.
          if (error instanceof Blocked && error.reason === "PushFailed") blames.clear();
          throw error;
        }
      }),
    answer: (uid) =>
      queue(async () => {
        if (found && lastRound && !lastRound.session.ended.aborted) return answer(lastRound, last, uid);
        throw new FleetError(
          "unavailable",
          `the agent of ${settings.name} cannot read its switch; describe the target to see why`,
        );
      }),
  };
}
