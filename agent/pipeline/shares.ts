import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { shareEntities } from "../fabric/shares.ts";
import { Blocked } from "../status.ts";
import type { PipelineRecord } from "../stored-state.ts";
import type { SyncContext } from "./pipeline.ts";

/** Sets the meters on NFs' packet-ins and digests, in a pipeline that is yet to be committed. `alone` is as for `shareEntities`. */
export async function setShares(
  { session, folder, nfs }: SyncContext,
  record: PipelineRecord,
  alone?: P4Info,
): Promise<void> {
  if (record.ioPort === undefined || record.serial === folder.state.pipeline?.serial) return;
  const p4infoOf = (uid: string) => nfs.find(({ resident }) => resident.uid === uid)?.program?.p4info;
  const programs = new Map(record.residents.map(({ uid, slot }) => [slot, p4infoOf(uid)]));
  const [refusal] = await session.write(
    shareEntities(programs, alone).map((entity) => ({ type: Update_Type.MODIFY, entity })),
  );
  if (refusal)
    throw new Blocked("Refused", `switch ${session.address} refused the meter of its CPU port: ${refusal.reason}`);
}
