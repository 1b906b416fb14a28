import { setImmediate } from "node:timers/promises";
import { status } from "@grpc/grpc-js";
import { FleetError, messageOf } from "../../base/fleet-error.ts";
import { demand, StatusError } from "../../bmv2/switch/p4runtime/protocol.ts";
import { Update_Type as Change, type Update } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { Refused } from "../p4runtime/channel.ts";
import { BATCH } from "../p4runtime/write.ts";
import { servingIn } from "../pipeline/fill.ts";
import type { PipelineReconciler, Turn } from "../pipeline/reconciler.ts";
import type { NfStates } from "../state/states.ts";
import { Blocked } from "../status.ts";
import type { EntitySet, Layout } from "../written/entity-set.ts";
import { recordOf } from "../written/item.ts";
import { costOf, type Edit, edit, type Step } from "../written/steps.ts";
import { asSpecified, orRefusal } from "../written/validate.ts";
import type { WrittenNf } from "../written/written-nf.ts";
import { whyNoStreams } from "./capability.ts";

/*
 * A client's updates are made in turns of one batch each, between which a relink or another NF's client gets the
 * switch. A turn edits the NF's entities in memory, and then writes the journal and the switch at the same time.
 * Whatever either of them refuses is taken back from all three.
 */

export interface Writer {
  readonly reconciler: PipelineReconciler;
  readonly states: NfStates;
  readonly uid: string;
  readonly nf: WrittenNf;
  /** What the steps were made for. */
  readonly layout: Layout;
}

export type Verdict = StatusError | undefined;

/** A step, and the position of the update that it came from. */
interface Numbered<T extends Step = Step> {
  readonly at: number;
  readonly step: T;
}

type Made = Edit & { readonly at: number };

/**
 * Carries out each update's steps in order, and returns its verdict. If the switch cannot be reached, the updates that
 * are left get UNAVAILABLE, and if that is all of them it rejects so.
 */
export async function writeSteps(
  writer: Writer,
  updates: readonly (Iterable<Step> | StatusError)[],
): Promise<Verdict[]> {
  const verdicts = updates.map((each): Verdict => (each instanceof StatusError ? each : undefined));
  let isFirst = true;
  for (const batch of batchesOf(updates)) {
    try {
      await writeBatch(writer, batch, verdicts);
    } catch (error) {
      const failure = statusOf(error);
      if (failure.code !== status.UNAVAILABLE) for (const { at } of batch) verdicts[at] ??= failure;
      else if (isFirst) throw failure;
      else return verdicts.fill(failure, batch[0]?.at);
    }
    isFirst = false;
  }
  return verdicts;
}

/** What a client is told of a failure. Any error but these two is a bug, and is thrown. */
export function statusOf(error: unknown): StatusError {
  if (error instanceof StatusError) return asSpecified(error);
  if (!(error instanceof FleetError)) throw error;
  if (error.code === "failed_precondition" && !(error instanceof Blocked || error instanceof Refused))
    return new StatusError(status.FAILED_PRECONDITION, error.message);
  if (error.code === "invalid_argument") return new StatusError(status.INVALID_ARGUMENT, error.message);
  return new StatusError(status.UNAVAILABLE, "the NF is not on its switch, or its agent cannot reach that; try again");
}

export function diskIsFull(error: unknown): never {
  const cause = (error as NodeJS.ErrnoException).code ?? messageOf(error);
  throw new StatusError(
    status.RESOURCE_EXHAUSTED,
    `the agent cannot write to its data folder (${cause}); tell an admin`,
  );
}

/** Registers go through the CPU port, so they are never in a batch with the rest. */
function* batchesOf(updates: readonly (Iterable<Step> | StatusError)[]): Generator<Numbered[]> {
  let [batch, cost]: [Numbered[], number] = [[], 0];
  for (const [at, steps] of updates.entries()) {
    if (steps instanceof StatusError) continue;
    for (const step of steps) {
      const [first] = batch;
      if (first && (cost >= BATCH || (first.step.kind === "register") !== (step.kind === "register"))) {
        yield batch;
        [batch, cost] = [[], 0];
      }
      batch.push({ at, step });
      cost += costOf(step);
    }
  }
  if (batch.length > 0) yield batch;
}

async function writeBatch(writer: Writer, batch: readonly Numbered[], verdicts: Verdict[]): Promise<void> {
  const { reconciler, states, uid, nf } = writer;
  const registers = batch.flatMap(({ at, step }) => (step.kind === "register" ? { at, step } : []));
  if (registers.length > 0) {
    const isUsable = ({ at, step }: (typeof registers)[number]): boolean => {
      const why = states.whyUnwritable(uid, step.name);
      if (why) verdicts[at] = new StatusError(status.FAILED_PRECONDITION, why);
      return !why;
    };
    return states.write(
      uid,
      registers.filter(isUsable).map(({ step }) => step),
    );
  }
  await nf.tidy().catch(diskIsFull);
  const hasWaited = await reconciler.takeTurn(uid, (turn) => writeInTurn(writer, turn, batch, verdicts));
  if (!hasWaited) await setImmediate();
}

/** The NF's entities, if they are still those of the program that a call was checked against. */
export function setIn({ nf: { entries } }: Turn, { nf, layout }: Pick<Writer, "nf" | "layout">): EntitySet {
  const { set } = nf;
  demand(set && set === entries && set.layout === layout, "the NF is being loaded anew; try again", status.UNAVAILABLE);
  return set;
}

/** Resolves to whether there was anything to write. */
async function writeInTurn(
  writer: Writer,
  turn: Turn,
  batch: readonly Numbered[],
  verdicts: Verdict[],
): Promise<boolean> {
  const { nf } = writer;
  const set = setIn(turn, writer);
  const { mode, settings } = turn.context;
  const noDigests = whyNoStreams(turn.pipeline.record, settings);
  const edits: Made[] = [];
  for (const { at, step } of batch) {
    if (step.kind === "register") continue;
    const isBarred = noDigests && step.kind === "put" && set.placeOf(step.item) === "digests";
    const made = isBarred
      ? new StatusError(status.FAILED_PRECONDITION, noDigests)
      : orRefusal(() => edit(set, step, mode.overheadBytes));
    if (made instanceof StatusError) verdicts[at] ??= made;
    else edits.push({ at, before: made.before, after: made.after, updates: made.updates });
  }
  if (edits.length === 0) return false;

  const records = recordsOf(edits);
  const [sent, stored] = await Promise.allSettled([send(turn, set, edits), nf.log(records)]);
  const refused = sent.status === "fulfilled" ? sent.value : undefined;
  if (stored.status === "fulfilled" && refused?.size === 0) {
    nf.publish(records);
    return true;
  }

  const kept = stored.status === "fulfilled" && refused ? edits.filter((each) => !refused.has(each)) : [];
  for (const each of edits.toReversed()) force(set, each, each.before);
  for (const each of kept) force(set, each, each.after);
  nf.publish(recordsOf(kept));
  // If this fails, the journal is rewritten before the next change.
  await nf.log(recordsOf(edits.map((each) => asItIs(set, each)))).catch(() => {});
  if (sent.status === "rejected") throw sent.reason;
  await restore(turn, set, {
    tables: stored.status === "rejected",
    fabric: edits.some((each) => isInFabric(set, each)),
  });
  if (stored.status === "rejected") diskIsFull(stored.reason);
  for (const [{ at }, verdict] of sent.value) verdicts[at] ??= verdict;
  return true;
}

function recordsOf(edits: readonly Edit[]): Update[] {
  const records: Update[] = [];
  for (const { before, after } of edits) {
    if (after) records.push(recordOf(Change.MODIFY, after));
    else if (before) records.push(recordOf(Change.DELETE, before));
  }
  return records;
}

function force(set: EntitySet, { before, after }: Edit, item: Edit["after"]): void {
  const identity = (after ?? before)?.identity;
  if (identity !== undefined) set.force(identity, item);
}

/** An edit that would leave the entity of `other` as the set now has it. */
function asItIs(set: EntitySet, other: Edit): Edit {
  const before = other.after ?? other.before;
  return { before, after: before && set.written(before.identity), updates: [] };
}

function isInFabric(set: EntitySet, { before, after }: Edit): boolean {
  const item = after ?? before;
  return item !== undefined && set.placeOf(item) === "fabric";
}

/** Makes edits on the switch and in its shadow tables, and returns the verdicts on those that the switch refused. */
async function send(turn: Turn, set: EntitySet, edits: readonly Made[]): Promise<Map<Made, StatusError>> {
  const { context, shadow, nf } = turn;
  const updates = edits.flatMap((made) => made.updates);
  const refusals = await context.session.write(updates, { inOrder: true });
  const reasons = new Map(refusals.map(({ update, reason }) => [update, reason]));
  const refused = new Map<Made, StatusError>();
  for (const made of reasons.size > 0 ? edits : []) {
    const reason = made.updates.map((update) => reasons.get(update)).findLast((each) => each !== undefined);
    if (reason !== undefined) refused.set(made, new StatusError(status.UNKNOWN, `the switch refused it: ${reason}`));
  }
  const inFabric: Made[] = [];
  for (const made of edits) {
    const item = made.after ?? made.before;
    if (!item || refused.has(made)) continue;
    const place = set.placeOf(item);
    if (place === "fabric") inFabric.push(made);
    else (place === "digests" ? shadow.digests : shadow).note(item.identity, made.after);
  }
  if (inFabric.length === 0) return refused;
  const { quarantines } = await steer(turn);
  if (!quarantines.some(({ resident }) => resident.uid === nf.resident.uid)) return refused;
  const full = new StatusError(status.RESOURCE_EXHAUSTED, "the switch has no room for it");
  for (const made of inFabric) if (made.after) refused.set(made, full);
  return refused;
}

/** On a Shared target, an NF's multicast groups and clone sessions are among the fabric's entries. */
const steer = ({ context, pipeline }: Turn): ReturnType<Turn["context"]["mode"]["steer"]> =>
  context.mode.steer(context, pipeline, servingIn(context, pipeline));

/** Takes from the switch what has been taken back from the set. */
async function restore(turn: Turn, set: EntitySet, where: { tables: boolean; fabric: boolean }): Promise<void> {
  const { context, shadow } = turn;
  if (where.tables) {
    // A shadow table does nothing when it is given the very same entries again.
    await shadow.sync(context.session, { ...set.items });
    await shadow.digests.sync(context.session, new Map([...set.digests.values()].map((item) => [item.identity, item])));
  }
  if (where.fabric) await steer(turn);
}
