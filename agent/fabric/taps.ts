import { create } from "@bufbuild/protobuf";
import type { Replication } from "../../p4/entries/identity.ts";
import { CAPTURE_BURST, CAPTURE_RATE, FABRIC_SLOT } from "../../p4/fabric/constants.ts";
import { type Entity, EntitySchema, ReplicaSchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Match } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { maxBytes, type PortMtus } from "./mtus.ts";
import { CAPTURE_METER_ID, FILTERS, fabricEntry } from "./vocabulary.ts";

/** What one capture asks of the fabric. fabric-capture.p4 says how the frames are copied. */
export interface Tap {
  /** Its cell of the meter, and its bit in a copy's label. */
  readonly number: number;
  /** Which of the FILTERS has its match. The taps on one port each have another. */
  readonly lane: number;
  readonly slot: number;
  readonly port: number;
  readonly match: readonly Match[];
  readonly halvings: number;
}

/** Copies wait in the queue of this port, which is that of a slot that few switches use. */
const COPY_QUEUE = 509;

/** The clone session that makes the copies. The switch's id for it is chosen as a resident's are. */
export const COPY_SESSION: Replication = {
  kind: "clone session",
  id: 0,
  replicas: [create(ReplicaSchema, { portKind: { case: "egressPort", value: COPY_QUEUE } })],
};

export const isTapped = (taps: readonly Tap[], slot: number, port: number): boolean =>
  taps.some((tap) => tap.slot === slot && tap.port === port);

export function tapEntries(taps: readonly Tap[], session: number, mtus: PortMtus): Entity[] {
  const [rate, burst] = [BigInt(CAPTURE_RATE), BigInt(CAPTURE_BURST)];
  const config = { cir: rate, cburst: burst, pir: rate, pburst: burst };
  return taps.flatMap(({ number, lane, slot, port, match, halvings }) => {
    const meter = { meterId: CAPTURE_METER_ID, index: { index: BigInt(number) }, config };
    const limit = slot === FABRIC_SLOT ? maxBytes(mtus, port, "deliver", true) : 0;
    return [
      create(EntitySchema, { entity: { case: "meterEntry", value: meter } }),
      fabricEntry(FILTERS[lane] ?? FILTERS[0], [slot, port], ["offer", number, 2 ** halvings - 1], {
        priority: 1,
        match,
      }),
      fabricEntry("taps", [slot, port], ["watch", session, limit]),
    ];
  });
}
