import type { Bmv2Json, Operand, Primitive } from "../json/schema.ts";
import { replaceEverywhere } from "./control-flow.ts";
import { DROP_PORT, type FabricFields } from "./fabric-fields.ts";
import { allFieldRefs, assign, constant } from "./syntax.ts";

export interface Interception {
  fields: FabricFields;
  /** The resident's private standard metadata. */
  standard: string;
  /** The linked id of each of the resident's field lists. */
  listIds: ReadonlyMap<number, number>;
  /** The same for its learn lists. */
  digestIds: ReadonlyMap<number, number>;
}

/**
 * Turns each primitive that would act on the switch into a note in the fabric's metadata. The fabric
 * acts on the notes when the resident is done, in the switch's own numbers and within its limits.
 * A digest needs no note, and only takes its linked id.
 */
export function interceptPrimitives(resident: Bmv2Json, interception: Interception): void {
  // A drop also cancels a multicast, which only a program that can start one needs.
  const multicasts = allFieldRefs(resident).some(([, name]) => name === "mcast_grp");
  replaceEverywhere(resident, (primitive) => replacement(primitive, interception, multicasts));
}

function replacement(
  primitive: Primitive,
  { fields, standard, listIds, digestIds }: Interception,
  multicasts: boolean,
): Primitive[] {
  const [first = constant(0), second = constant(0)] = primitive.parameters;
  const linked = ({ value }: Operand): Operand => constant(listIds.get(Number(value)) ?? 0);
  // For all but a clone, list 0 withdraws the request.
  const linkedOrNone = (list: Operand): Operand => (Number(list.value) === 0 ? list : linked(list));
  switch (primitive.op) {
    case "drop":
    case "mark_to_drop": {
      const header = first.type === "header" ? first.value : standard;
      const cancel = multicasts ? [assign([header, "mcast_grp"], constant(0))] : [];
      return [assign([header, "egress_spec"], constant(DROP_PORT)), ...cancel];
    }
    case "clone_ingress_pkt_to_egress":
    case "clone_egress_pkt_to_egress":
      return [assign(fields.session, first), assign(fields.clone_list, linked(second))];
    case "resubmit":
      return [assign(fields.resubmit_list, linkedOrNone(first))];
    case "recirculate":
      return [assign(fields.recirculate_list, linkedOrNone(first))];
    case "generate_digest":
      return [{ ...primitive, parameters: [first, constant(digestIds.get(Number(second.value)) ?? 0)] }];
    case "exit":
      return [assign(fields.exited, constant(1))];
    default:
      return [primitive];
  }
}
