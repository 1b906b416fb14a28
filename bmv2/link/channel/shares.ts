import { create } from "@bufbuild/protobuf";
import { FABRIC_SLOT } from "../../../p4/fabric/constants.ts";
import { allObjects, idOf } from "../../../p4/p4info/lookup.ts";
import {
  MeterSchema,
  MeterSpec_Unit,
  type P4Info,
  P4Ids_Prefix as Prefix,
} from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Bmv2Json, FieldRef, Operand, Primitive } from "../../json/schema.ts";
import { replaceEverywhere } from "../control-flow.ts";
import { nextId } from "../merge.ts";
import { allPrimitives, choice, constant, equal, field, inline, operation, primitive } from "../syntax.ts";
import { addHeader, nameOf } from "./parts.ts";
import { CHANNEL_SLOT } from "./protocol.ts";

/*
 * All that a switch says to its agent goes down one stream, so one meter bounds each NF's share of packet-ins and of
 * digests. Of each kind, every slot has a two-rate cell, and slot 0's cell is for them all together. Green always
 * passes, red never does, and yellow passes while the common cell is green. The agent sets the rates.
 * A second meter, laid out alike, counts the bytes of large packet-ins, which would otherwise clog the stream.
 */

const METERS = [
  { name: nameOf("shares"), type: "packets", unit: MeterSpec_Unit.PACKETS },
  { name: nameOf("byte shares"), type: "bytes", unit: MeterSpec_Unit.BYTES },
] as const;
export const METERED = ["packetIns", "digests", "packetInBytes"] as const;
export type Metered = (typeof METERED)[number];
/** A share of so many packets a second is also one of so many times this many bytes. */
export const BYTES_PER_MESSAGE = 1024;
const CELLS_PER_KIND = CHANNEL_SLOT + 1;
const SIZE = METERED.length * CELLS_PER_KIND;
const [GREEN, YELLOW, RED] = [0, 1, 2];

export const shareCell = (kind: Metered, slot: number): number => METERED.indexOf(kind) * CELLS_PER_KIND + slot;
const meterOf = (kind: Metered): 0 | 1 => (kind === "packetInBytes" ? 1 : 0);
export const shareMeterId = (kind: Metered, p4info?: P4Info): number => addedId(Prefix.METER, p4info, meterOf(kind));

/** The id of an object that p4fleet adds to a P4Info, after `earlier` of its kind. It is in the channel's slot, so it is free in any linked one. */
export function addedId(prefix: Prefix, p4info?: P4Info, earlier = 0): number {
  const taken = new Set(p4info && allObjects(p4info).map(idOf));
  let id = earlier > 0 ? addedId(prefix, p4info, earlier - 1) + 1 : (prefix << 24) | (CHANNEL_SLOT << 17);
  while (taken.has(id)) id++;
  return id;
}

/** Declares the meters in a pipeline, and returns its P4Info with them added. */
export function withShares(json: Bmv2Json, p4info: P4Info): P4Info {
  const meters = METERS.map(({ name, type, unit }, at) => {
    json.meter_arrays.push({ name, id: nextId(json.meter_arrays), is_direct: false, size: SIZE, rate_count: 2, type });
    const preamble = { id: addedId(Prefix.METER, p4info, at), name, alias: name };
    return create(MeterSchema, { preamble, spec: { unit }, size: BigInt(SIZE) });
  });
  return { ...p4info, meters: [...p4info.meters, ...meters] };
}

/** Charges one message to a slot's share. `own` and `common` take the colours, which `passes` then reads. */
export function charge(
  kind: Metered,
  slot: Operand,
  own: FieldRef,
  common: FieldRef,
): { primitives: Primitive[]; passes: Operand } {
  const run = (cell: Operand, colour: FieldRef): Primitive =>
    primitive("execute_meter", { type: "meter_array", value: METERS[meterOf(kind)].name }, cell, field(colour));
  const cellOf = (each: number): Operand => constant(shareCell(kind, each));
  // A red message must take nothing from the others, so it is charged to a cell that has no rates.
  const commonCell = choice(equal(own, RED), cellOf(CHANNEL_SLOT), cellOf(FABRIC_SLOT));
  return {
    primitives: [run(operation(cellOf(0), "+", slot), own), run(commonCell, common)],
    passes: operation(equal(own, GREEN), "or", operation(equal(own, YELLOW), "and", equal(common, GREEN))),
  };
}

/** Makes a program's digests depend on its share. `count` gives what records the verdict on each. */
export function meterDigests(program: Bmv2Json, slot: number, count: (passes: Operand) => Primitive): void {
  if (!allPrimitives(program).some(({ op }) => op === "generate_digest")) return;
  const colours = nameOf(`colours ${slot}`);
  const names = ["own", "common"] as const;
  addHeader(
    program,
    colours,
    names.map((name) => [name, 8]),
    true,
  );
  replaceEverywhere(program, (call) => {
    const [receiver, list] = call.op === "generate_digest" ? call.parameters : [];
    if (!receiver || !list) return [call];
    const { primitives, passes } = charge("digests", constant(slot), [colours, names[0]], [colours, names[1]]);
    // List 0 asks for no digest.
    return [...primitives, primitive(call.op, receiver, choice(passes, inline(list), constant(0))), count(passes)];
  });
}
