import { create } from "@bufbuild/protobuf";
import { addedId, METERED, shareCell } from "../../bmv2/link/channel/shares.ts";
import { FABRIC_SLOT } from "../../p4/fabric/constants.ts";
import { type P4Info, P4Ids_Prefix as Prefix } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { type Entity, EntitySchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";

/** Messages a second, of each of packet-ins, packet-outs and digests: for one NF, and for all the NFs of a switch. */
export const [MAX_NF_RATE, MAX_SWITCH_RATE] = [6000, 10_000];
/** How many packet-ins or digests may come at once. */
const [NF_BURST, SWITCH_BURST] = [512, 1024];

/**
 * The rates of the meter that bmv2/link/channel/shares.ts adds. Each NF is sure of an equal part of the switch's rate,
 * and may use what the others leave. `p4info` is that of a program that runs alone.
 */
export function shareEntities(slots: readonly number[], p4info?: P4Info): Entity[] {
  const meterId = addedId(Prefix.METER, p4info);
  const part = (whole: number, max: number): bigint => BigInt(Math.min(max, Math.ceil(whole / slots.length)));
  const [rate, burst] = [BigInt(MAX_SWITCH_RATE), BigInt(SWITCH_BURST)];
  const configOf = (slot: number) =>
    slot === FABRIC_SLOT
      ? { cir: rate, cburst: burst, pir: rate, pburst: burst }
      : {
          cir: part(MAX_SWITCH_RATE, MAX_NF_RATE),
          cburst: part(SWITCH_BURST, NF_BURST),
          pir: BigInt(MAX_NF_RATE),
          pburst: BigInt(NF_BURST),
        };
  return METERED.flatMap((kind) =>
    (slots.length > 0 ? [FABRIC_SLOT, ...slots] : []).map((slot) => {
      const value = { meterId, index: { index: BigInt(shareCell(kind, slot)) }, config: configOf(slot) };
      return create(EntitySchema, { entity: { case: "meterEntry", value } });
    }),
  );
}
