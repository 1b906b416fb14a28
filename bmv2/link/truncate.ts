import type { Bmv2Json, FieldRef, Primitive } from "../json/schema.ts";
import { replaceEverywhere } from "./control-flow.ts";
import { REPLICA, STANDARD_METADATA } from "./fabric-fields.ts";
import { allPrimitives, assign, choice, constant, equal, field, inline, operation } from "./syntax.ts";

/*
 * BMv2 applies `truncate` when it transmits, so a recirculation undoes it. Where a packet must recirculate after its
 * program is done, the length is noted in metadata, for a later pass to apply.
 */

/** One more than the most bytes that the packet may leave with. Zero leaves it whole. */
export const LENGTH_LIMIT: FieldRef = ["p4fleet truncation", "limit"];
export const LENGTH_LIMIT_BITS = 40;

export const truncates = (program: Bmv2Json): boolean => allPrimitives(program).some(({ op }) => op === "truncate");

/** Makes each call lower LENGTH_LIMIT. The call stays, since it also shortens the payload that a checksum covers. */
export function noteTruncations(program: Bmv2Json): void {
  replaceEverywhere(program, (call) => {
    const [bytes] = call.op === "truncate" ? call.parameters : [];
    if (!bytes) return [call];
    const limit = () => operation(operation(inline(bytes), "usat_cast", constant(32)), "+", constant(1));
    const isLower = operation(equal(LENGTH_LIMIT, 0), "or", operation(limit(), "<", field(LENGTH_LIMIT)));
    return [call, assign(LENGTH_LIMIT, choice(isLower, limit(), field(LENGTH_LIMIT)))];
  });
}

/** For the start of egress. A multicast replica has its original's metadata, but none of its requests, which `note` stands for. */
export const clearInReplica = (note: FieldRef): Primitive =>
  assign(note, choice(equal([STANDARD_METADATA, "instance_type"], REPLICA), constant(0), field(note)));
