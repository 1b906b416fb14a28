import { FABRIC_SLOT } from "../../../p4/fabric/constants.ts";
import type { Bmv2Json, FieldRef, Operand, Primitive } from "../../json/schema.ts";
import { addBranch, addStep, type Successor } from "../control-flow.ts";
import { DROP_PORT } from "../fabric-fields.ts";
import { nextId } from "../merge.ts";
import { assign, choice, constant, equal, field, named, operation, primitive } from "../syntax.ts";
import { type ChannelOptions, isValid, nameOf, plus, registerArray, standard } from "./parts.ts";
import { SHIM_MAGIC } from "./protocol.ts";
import { BYTES_PER_MESSAGE, charge, type Metered } from "./shares.ts";

/*
 * A packet that an NF sends to its CPU port makes one more pass, in which no code of the NF's runs. That pass charges it
 * to the NF's share, and writes the shim by which the agent knows it, so no NF chooses the bytes that the agent goes by.
 *
 * The CPU port's queue holds 64 packets, and a burst of packet-ins must leave room in it for probes and held packets.
 * So each takes a ticket in ingress, which egress marks as served, and one that finds too many waiting is dropped.
 * A capture's copies queue in the same way, but give up sooner, so that they leave room for packet-ins too.
 */

const [MAX_WAITING, MAX_WAITING_FOR_COPY] = [48, 40];
const TICKETS = nameOf("tickets");
const [TAKEN, SERVED] = [constant(0), constant(1)];
const TICKET_BITS = 40;
/** BMv2 picks a port's egress thread by the remainder of its number. Nothing is sent on the ports from SPILL_PORTS. */
export const SPILL_PORTS = 500;
const EGRESS_THREADS = 4;

export interface PacketInPass {
  /** The shim's header, which is valid. */
  readonly shim: string;
  /** The NF's slot. It must not be read from the shim. */
  readonly slot: Operand;
  /** Counts a packet that is dropped. */
  readonly countDrop: Primitive;
  /** Runs in ingress, for each packet that goes on to egress. */
  readonly beforeEgress: Primitive[];
  /** Whether the pass also serves captures' copies, which the fabric has metered and labelled. */
  readonly hasCopies?: boolean;
}

/** Adds the pass to `json`, and returns where it starts in each pipeline. */
export function addPacketIn(
  json: Bmv2Json,
  { cpuPort, tag }: ChannelOptions,
  { shim, slot, countDrop, beforeEgress, hasCopies }: PacketInPass,
): { ingress: Successor; egress: Successor; copies: Successor } {
  json.register_arrays.push({ name: TICKETS, id: nextId(json.register_arrays), size: 2, bitwidth: TICKET_BITS });
  const [ingress, egress] = [named(json.pipelines, "ingress"), named(json.pipelines, "egress")];
  const step = (name: string, primitives: Primitive[], next: Successor = null): Successor =>
    addStep(json, ingress, nameOf(name), primitives, next);
  const inShim = (name: string): FieldRef => [shim, name];
  const toPort = (port: number): Primitive => assign(standard("egress_spec"), constant(port));
  // The agent reads none of these fields, so they serve as temporaries that cost other packets nothing.
  const [ticket, served] = [inShim("type_and_base"), inShim("source")];

  const sending = [
    assign(ticket, plus(ticket, 1)),
    primitive("register_write", registerArray(TICKETS), TAKEN, field(ticket)),
    assign(inShim("magic"), constant(SHIM_MAGIC)),
    assign(inShim("slot"), constant(FABRIC_SLOT)),
    assign(inShim("port"), slot),
    toPort(cpuPort),
    ...beforeEgress,
  ];
  const send = step("packet-in", [assign(inShim("path"), constant(tag)), ...sending]);
  // A full queue may have dropped those that seem to wait. So this one follows them through their egress thread,
  // and marks the last ticket as served before it is dropped.
  const spill = step("spill", [
    countDrop,
    assign(inShim("magic"), constant(0)),
    toPort(SPILL_PORTS + (cpuPort % EGRESS_THREADS)),
    ...beforeEgress,
  ]);
  const waiting = operation(operation(field(ticket), "-", field(served)), "&", constant(2 ** TICKET_BITS - 1));
  const ifFewerWait = (most: number, next: Successor): Successor =>
    addBranch(ingress, nameOf(`fewer than ${most} wait`), operation(waiting, "<", constant(most)), next, spill);
  const throttle = step("throttle", [countDrop, toPort(DROP_PORT)]);
  const reads = [
    primitive("register_read", field(ticket), registerArray(TICKETS), TAKEN),
    primitive("register_read", field(served), registerArray(TICKETS), SERVED),
  ];
  const ifInShare = (kind: Metered, more: Primitive[], next: Successor): Successor => {
    const { primitives, passes } = charge(kind, slot, inShim("doublings"), inShim("service_index"));
    const verdict = addBranch(ingress, nameOf(`in share of ${kind}`), passes, next, throttle);
    return step(`charge ${kind}`, [...primitives, ...more], verdict);
  };
  const byCount = ifInShare("packetIns", reads, ifFewerWait(MAX_WAITING, send));
  const isLarge = operation(field(standard("packet_length")), ">", constant(BYTES_PER_MESSAGE));
  const hasShim = operation(isValid(shim), "and", equal(inShim("magic"), SHIM_MAGIC));
  const serve = [
    primitive("register_write", registerArray(TICKETS), SERVED, field(ticket)),
    assign(standard("egress_spec"), choice(hasShim, constant(cpuPort), constant(DROP_PORT))),
  ];
  return {
    ingress: addBranch(ingress, nameOf("is large"), isLarge, ifInShare("packetInBytes", [], byCount), byCount),
    egress: addStep(json, egress, nameOf("serve"), serve, null),
    copies: hasCopies ? step("ticket for copy", reads, ifFewerWait(MAX_WAITING_FOR_COPY, step("copy", sending))) : null,
  };
}
