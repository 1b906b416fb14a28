import { create } from "@bufbuild/protobuf";
import { BYTES_PER_MESSAGE, METERED, type Metered, shareCell, shareMeterId } from "../../bmv2/link/channel/shares.ts";
import { FABRIC_SLOT } from "../../p4/fabric/constants.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { P4DataTypeSpec } from "../../proto/gen/p4/config/v1/p4types_pb.ts";
import { type Entity, EntitySchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";

/** Messages a second, of each of packet-ins, packet-outs and digests: for one NF, and for all the NFs of a switch. */
export const [MAX_NF_RATE, MAX_SWITCH_RATE] = [6000, 10_000];
/** How many packet-ins or digests may come at once. */
const [NF_BURST, SWITCH_BURST] = [512, 1024];

/** Each field of a digest's sample is a message for the switch to encode and the agent to decode. So many count as one sample. */
const FIELDS_PER_SAMPLE = 8;

/**
 * The rates of the meters that bmv2/link/channel/shares.ts adds, for the programs in these slots. Each NF is sure of an
 * equal part of the switch's rate, and may use what the others leave. `alone` is the P4Info of a program that runs alone.
 */
export function shareEntities(programs: ReadonlyMap<number, P4Info | undefined>, alone?: P4Info): Entity[] {
  const part = (whole: number, max: number): number => Math.min(max, whole / programs.size);
  const common = [MAX_SWITCH_RATE, SWITCH_BURST, MAX_SWITCH_RATE, SWITCH_BURST];
  const own = [part(MAX_SWITCH_RATE, MAX_NF_RATE), part(SWITCH_BURST, NF_BURST), MAX_NF_RATE, NF_BURST];
  return METERED.flatMap((kind) =>
    (programs.size > 0 ? [FABRIC_SLOT, ...programs.keys()] : []).map((slot) => {
      const scale = scaleOf(kind, programs.get(slot));
      const amounts = (slot === FABRIC_SLOT ? common : own).map((each) => BigInt(Math.ceil(each * scale)));
      const [cir = 0n, cburst = 0n, pir = 0n, pburst = 0n] = amounts;
      const index = { index: BigInt(shareCell(kind, slot)) };
      const value = { meterId: shareMeterId(kind, alone), index, config: { cir, cburst, pir, pburst } };
      return create(EntitySchema, { entity: { case: "meterEntry", value } });
    }),
  );
}

/** What one message of a share comes to in a meter's units. A program's widest digest sets the price of them all. */
function scaleOf(kind: Metered, p4info: P4Info | undefined): number {
  if (kind !== "digests") return kind === "packetInBytes" ? BYTES_PER_MESSAGE : 1;
  const prices = (p4info?.digests ?? []).map(({ typeSpec }) => {
    const type = typeSpec?.typeSpec;
    const members =
      type?.case === "struct"
        ? (p4info?.typeInfo?.structs[type.value.name]?.members ?? []).map((member) => member.typeSpec)
        : type?.case === "tuple"
          ? type.value.members
          : [typeSpec];
    const bytes = members.reduce((sum, member) => sum + widthOf(member) / 8, 0);
    return Math.ceil(Math.max(members.length / FIELDS_PER_SAMPLE, bytes / BYTES_PER_MESSAGE));
  });
  return 1 / Math.max(1, ...prices);
}

function widthOf(type: P4DataTypeSpec | undefined): number {
  const bits = type?.typeSpec.case === "bitstring" ? type.typeSpec.value.typeSpec.value : undefined;
  return bits && "bitwidth" in bits ? bits.bitwidth : 0;
}
