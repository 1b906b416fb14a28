import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { shareEntities } from "../fabric/shares.ts";
import { Blocked } from "../status.ts";
import type { PipelineRecord } from "../stored-state.ts";
import type { SyncContext } from "./pipeline.ts";

/** Sets the meter on NFs' packet-ins and digests, in a pipeline that is yet to be committed. `p4info` is as for `shareEntities`. */
export async function setShares(
  { session, folder }: SyncContext,
  record: PipelineRecord,
  p4info?: P4Info,
): Promise<void> {
  if (record.ioPort === undefined || record.serial === folder.state.pipeline?.serial) return;
  const slots = record.residents.map(({ slot }) => slot);
  const [refusal] = await session.write(
    shareEntities(slots, p4info).map((entity) => ({ type: Update_Type.MODIFY, entity })),
  );
  if (refusal)
    throw new Blocked("Refused", `switch ${session.address} refused the meter of its CPU port: ${refusal.reason}`);
}
