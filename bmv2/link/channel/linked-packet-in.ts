import { SPARE_CELL } from "../../../p4/fabric/constants.ts";
import type { Bmv2Json } from "../../json/schema.ts";
import { addBranch } from "../control-flow.ts";
import { DROP_PORT, type FabricFields, RULES } from "../fabric-fields.ts";
import { cellOfSource, interceptDiscards } from "../hooks.ts";
import { merge } from "../merge.ts";
import { argument, assign, choice, constant, equal, field, named, operation, primitive } from "../syntax.ts";
import { addPacketIn } from "./packet-in.ts";
import { type ChannelOptions, emptyProgram, nameOf, standard } from "./parts.ts";
import { CHANNEL_SLOT } from "./protocol.ts";

const [DISCARD, NO_RULE] = ["FabricIngress.discard", "FabricIngress.no_rule"];

/**
 * Adds packet-ins to the fabric, before any resident is merged into it. The agent gives a resident's CPU port a rule
 * that discards packets as `throttled`, and this rescues those that are within the resident's share. So only packets
 * that are discarded meet any of this code. A capture's copy is rescued too: it comes from a slot that has no rules.
 */
export function addLinkedPacketIn(fabric: Bmv2Json, fields: FabricFields, options: ChannelOptions): void {
  const json = emptyProgram();
  const throttled = cellOfSource(fields, "throttled");
  const pass = addPacketIn(json, options, {
    shim: fields.shim_port[0],
    slot: field(fields.from_slot),
    countDrop: primitive("count", { type: "counter_array", value: "tally" }, throttled),
    beforeEgress: [assign(fields.tally, constant(SPARE_CELL))],
    hasCopies: true,
  });
  const [ingress, egress] = [named(json.pipelines, "ingress"), named(json.pipelines, "egress")];
  const { next_tables } = named(named(fabric.pipelines, "ingress").tables, RULES);
  const isPacketIn = operation(field(fields.tally), "==", throttled);
  next_tables[DISCARD] = addBranch(
    ingress,
    nameOf("is for cpu"),
    isPacketIn,
    pass.ingress,
    next_tables[DISCARD] ?? null,
  );
  const isCopy = equal(fields.from_slot, CHANNEL_SLOT);
  next_tables[NO_RULE] = addBranch(ingress, nameOf("is copy"), isCopy, pass.copies, next_tables[NO_RULE] ?? null);
  const hasTicket = equal(fields.tally, SPARE_CELL);
  interceptDiscards(fabric, fields, (lose) => addBranch(egress, nameOf("has a ticket"), hasTicket, pass.egress, lose));

  // A replica waits in the queue of its port's number. The agent renumbers those that would fill the CPU port's.
  const port = standard("egress_port");
  for (const { op, parameters } of fabric.actions.flatMap(({ primitives }) => primitives)) {
    if (op !== "assign" || `${parameters.map(({ value }) => value)}` !== `${[fields.out_port, port]}`) continue;
    parameters[1] = argument(choice(equal(port, DROP_PORT), constant(options.cpuPort), field(port)));
  }
  merge(fabric, json);
}
