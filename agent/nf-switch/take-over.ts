import { status } from "@grpc/grpc-js";
import { FleetError } from "../../base/fleet-error.ts";
import { StatusError } from "../../bmv2/switch/p4runtime/protocol.ts";
import { identityOf } from "../../p4/entries/identity.ts";
import { type Entity, type Update, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Resident, WrittenPart } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { WrittenCopy } from "../state/transfer.ts";
import { type Header, unpackUpdates } from "../written/journal.ts";
import { stepFor } from "../written/steps.ts";
import { ownerName, translator } from "../written/translate.ts";
import { orRefusal } from "../written/validate.ts";
import { p4infoOf, replay } from "../written/written-nf.ts";
import type { EntityParts } from "./entities.ts";
import { diskIsFull, writeSteps } from "./write-entities.ts";

/**
 * An heir's copy of what its donor's clients wrote. The first reading is gathered whole, and replaces whatever the heir
 * has. The changes after it are made as a client's are, so the last ones cost little while packets wait for them.
 */
export function copyWritten(
  parts: Pick<EntityParts, "reconciler" | "states" | "written">,
  resident: Resident,
  transferId: string,
): WrittenCopy {
  const { reconciler, states, written } = parts;
  const { uid } = resident;
  let cursor = "";
  /** The donor's, as of its latest part. */
  let header: Header | undefined;
  /** The first reading, until it is whole. */
  let gathered: Map<string, Entity> | undefined;

  async function take(part: WrittenPart): Promise<number> {
    const { life, cookie, program, more } = part;
    const p4info = part.p4info ? Buffer.from(part.p4info).toString("base64") : header?.p4info;
    if (p4info === undefined) throw new FleetError("unavailable", "the donor's entities began in the middle");
    const latest = { life, cookie, program, p4info, origin: transferId, staged: true } as const;
    const updates = unpackUpdates(part.updates);
    if (part.p4info) gathered = new Map();
    header = latest;
    if (!gathered) await follow(latest, updates);
    else if (more) replay(gathered, updates);
    else {
      const entities = [...replay(gathered, updates).values()];
      await reconciler.resync(uid, () => written.replace(uid, latest, entities));
      // The donor keeps its flows for as long as the copy cannot be stored here.
      await written.get(uid)?.tidy().catch(diskIsFull);
      gathered = undefined;
    }
    return updates.length;
  }

  async function follow(donor: Header, updates: readonly Update[]): Promise<void> {
    const nf = written.get(uid);
    const layout = nf?.set?.layout;
    if (!nf || !layout) throw new FleetError("unavailable", "the NF is not on its switch");
    if (updates.length === 0) return;
    const from = p4infoOf(donor);
    const translate = translator(from, layout.p4info);
    const changes = updates.flatMap(({ type, entity }) =>
      entity ? { entity, removes: type === Update_Type.DELETE } : [],
    );
    const steps = changes.map(({ entity, removes }) =>
      orRefusal(() => [stepFor(layout, removes ? Update_Type.DELETE : Update_Type.UNSPECIFIED, translate(entity))]),
    );
    const verdicts = await writeSteps({ reconciler, states, uid, nf, layout }, steps);
    const latest = replay(new Map(), updates);
    const stale: typeof steps = [];
    for (const [at, { entity, removes }] of changes.entries()) {
      const verdict = verdicts[at];
      if (verdict?.code === status.UNAVAILABLE) throw verdict;
      const isConfigured = verdict?.code === status.PERMISSION_DENIED && !(steps[at] instanceof StatusError);
      if (!verdict || removes || isConfigured) continue;
      nf.lose(ownerName(from, entity), verdict.message);
      // An earlier version of the entity may have fitted, and must not stand in for this one.
      if (latest.get(identityOf(entity)) === entity)
        stale.push(orRefusal(() => [stepFor(layout, Update_Type.DELETE, translate(entity))]));
    }
    await writeSteps({ reconciler, states, uid, nf, layout }, stale);
  }

  const inOrder = <T>(work: () => Promise<T>): Promise<T> =>
    written.inOrder(uid, work).catch((error: unknown) => {
      // What has been taken is unknown, so the copy starts again.
      [cursor, header, gathered] = ["", undefined, undefined];
      throw error instanceof StatusError ? new FleetError("unavailable", error.message) : error;
    });

  return {
    get cursor() {
      return cursor;
    },
    get isDone() {
      return written.has(uid) && written.get(uid)?.header.origin === transferId;
    },
    take: (part) =>
      inOrder(async () => {
        if (!part) [cursor, header] = ["", undefined];
        const count = part ? await take(part) : 0;
        cursor = part?.cursor ?? "";
        return count;
      }),
    finish: () =>
      inOrder(async () => {
        const nf = written.get(uid);
        if (!nf) return;
        if (!header) return reconciler.resync(uid, () => written.forget(uid));
        const cookie = header.program === nf.header.program ? header.cookie : undefined;
        await written.reportLosses(resident);
        await nf.amend({ life: header.life, cookie, origin: transferId, staged: undefined });
        written.changed(uid);
      }),
  };
}
