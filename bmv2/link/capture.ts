import type { Bmv2Json, Operand, Operation, Primitive } from "../json/schema.ts";
import { DROP_PORT, type Sockets } from "./sockets.ts";
import { allNodes, assign, choice, constant, named, operation, parseStates } from "./syntax.ts";

export interface Capture {
  sockets: Sockets;
  /** The resident's private standard metadata. */
  standard: string;
  /** The linked id of one of the resident's field lists. */
  fieldList(id: Operand): Operand;
}

/**
 * Turns each primitive that would act on the switch into a note in the fabric's metadata. The fabric
 * acts on the notes when the resident is done, in the switch's own numbers and within its limits.
 */
export function capturePrimitives(resident: Bmv2Json, capture: Capture): void {
  for (const action of resident.actions) {
    const replacements = action.primitives.map((primitive) => replace(primitive, capture));
    for (const { op, parameters } of action.primitives) {
      const target = parameters.at(-1);
      if (op.startsWith("_jump") && target?.type === "hexstr") {
        parameters[parameters.length - 1] = constant(replacements.slice(0, Number(target.value)).flat().length);
      }
    }
    action.primitives = replacements.flat();
  }
  for (const state of parseStates(resident)) {
    state.parser_ops = state.parser_ops.flatMap((op): typeof state.parser_ops =>
      op.op === "primitive"
        ? replace(op.parameters[0], capture).map((each) => ({ op: "primitive", parameters: [each] }))
        : [op],
    );
  }
  resident.learn_lists = [];
}

function replace(primitive: Primitive, { sockets, standard, fieldList }: Capture): Primitive[] {
  const [first = constant(0), second = constant(0)] = primitive.parameters;
  switch (primitive.op) {
    case "drop":
    case "mark_to_drop": {
      const header = first.type === "header" ? first.value : standard;
      return [assign([header, "egress_spec"], constant(DROP_PORT)), assign([header, "mcast_grp"], constant(0))];
    }
    case "clone_ingress_pkt_to_egress":
    case "clone_egress_pkt_to_egress":
      return [assign(sockets.session, first), assign(sockets.clone_list, fieldList(second))];
    case "resubmit":
      return [assign(sockets.resubmit_list, fieldList(first))];
    case "recirculate":
      return [assign(sockets.recirculate_list, fieldList(first))];
    case "generate_digest":
      return [assign(sockets.digested, constant(1))];
    case "exit":
      return [assign(sockets.exited, constant(1))];
    default:
      return [primitive];
  }
}

/** BMv2 aborts on a stack index past the end, which P4 leaves undefined. Here it means the last element. */
export function clampStackIndexes(resident: Bmv2Json): void {
  const stacks = [...resident.header_stacks, ...resident.header_union_stacks];
  const isIndexing = (node: Operand | Operation): node is Operation =>
    "op" in node && node.op.startsWith("dereference_");
  for (const node of allNodes(resident).filter(isIndexing)) {
    if (typeof node.left?.value !== "string" || typeof node.right === "number") continue;
    const last = constant(named(stacks, node.left.value).size - 1);
    const inside = operation(operation(node.right, ">=", constant(0)), "and", operation(node.right, "<=", last));
    node.right = choice(inside, node.right, last);
  }
}
