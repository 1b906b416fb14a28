import { SHIM_BYTES } from "../../p4/fabric/constants.ts";
import type { Bmv2Json, Operand } from "../json/schema.ts";
import { MAX_WIDTH } from "../json/values.ts";
import { addHeader, addState, emptyProgram, isValid, nameOf, standard } from "./channel/parts.ts";
import { addBranch, addStep, redirect } from "./control-flow.ts";
import { CARRIED, type FabricFields, LOOP_PORTS, TAPS } from "./fabric-fields.ts";
import { cellOfSource, interceptDiscards } from "./hooks.ts";
import { merge } from "./merge.ts";
import { argument, assign, choice, constant, equal, field, named, operation, primitive } from "./syntax.ts";
import { LENGTH_LIMIT, LENGTH_LIMIT_BITS } from "./truncate.ts";

const KEPT = nameOf("kept");

/**
 * Gives a linked pipeline the pass that a truncated packet makes after its resident's, and before it is classified.
 * The parser extracts the bytes to keep into a varbit and skips the rest, so the deparser emits a shorter packet.
 * One that should keep more than a header can hold is dropped as too long.
 */
export function addTruncationPass(linked: Bmv2Json, fields: FabricFields): void {
  const json = emptyProgram();
  addHeader(json, LENGTH_LIMIT[0], [[LENGTH_LIMIT[1], LENGTH_LIMIT_BITS]], true);
  json.header_types.push({ name: KEPT, id: 1, fields: [["bytes", "*"]], max_length: MAX_WIDTH / 8 });
  json.headers.push({ name: KEPT, id: 1, header_type: KEPT, metadata: false });
  named(linked.field_lists, `field_list${CARRIED}`).elements.push(field(LENGTH_LIMIT));
  const { order } = named(linked.deparsers, "deparser");
  order.splice(order.indexOf(fields.shim_port[0]) + 1, 0, KEPT);

  const kept = operation(field(LENGTH_LIMIT), "-", constant(1));
  const excess = operation(operation(field(standard("packet_length")), "-", constant(SHIM_BYTES)), "-", kept);
  const bitsIfTooLong = (bytes: Operand): Operand =>
    argument(
      choice(
        operation(excess, ">", constant(0)),
        operation(operation(bytes, "usat_cast", constant(27)), "*", constant(8)),
        constant(0),
      ),
    );
  const cut = addState(
    json,
    "truncate",
    [
      { op: "extract_VL", parameters: [{ type: "regular", value: KEPT }, bitsIfTooLong(kept)] },
      { op: "advance", parameters: [bitsIfTooLong(excess)] },
    ],
    null,
  );
  const check = addState(json, "is whole", [], cut, [[LENGTH_LIMIT, LENGTH_LIMIT_BITS / 8]], [[[0], "frame"]]);
  for (const transition of named(named(linked.parsers, "parser").parse_states, "fabric").transitions) {
    if (transition.next_state === "frame") transition.next_state = check;
  }

  const [ingress, egress] = [named(json.pipelines, "ingress"), named(json.pipelines, "egress")];
  const enqueue = addStep(
    json,
    ingress,
    nameOf("queue truncated"),
    [
      assign(standard("egress_spec"), operation(constant(LOOP_PORTS), "|", field(fields.from_slot))),
      assign(fields.tally, cellOfSource(fields, "tooLong")),
    ],
    null,
  );
  const beforeRules = addBranch(ingress, nameOf("skips truncation"), equal(LENGTH_LIMIT, 0), TAPS, enqueue);
  redirect(named(linked.pipelines, "ingress"), (next) => (next === TAPS ? beforeRules : next));
  const again = [assign(LENGTH_LIMIT, constant(0)), primitive("recirculate", constant(CARRIED))];
  const classify = addStep(json, egress, nameOf("classify truncated"), again, null);
  interceptDiscards(linked, fields, (lose) => addBranch(egress, nameOf("is truncated"), isValid(KEPT), classify, lose));
  merge(linked, json);
}
