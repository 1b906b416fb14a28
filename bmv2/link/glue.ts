import { SHIM_BYTES } from "../../p4/fabric/layout.ts";
import type { Bmv2Json, FieldRef, ParserOp, Primitive } from "../json/schema.ts";
import { canGrow, countEmittedBytes } from "./growth.ts";
import { type Sockets, STANDARD_METADATA } from "./sockets.ts";
import { allFieldRefs, allNodes, assign, choice, constant, equal, field, named, operation, set } from "./syntax.ts";

/** The assignments that run around a resident's own code. */
export interface Glue {
  parser: ParserOp[];
  ingress: { before: Primitive[]; after: Primitive[] };
  egress: { before: Primitive[]; after: Primitive[] };
}

const SET_BEFORE_INGRESS = ["parser_error", "checksum_error", "ingress_global_timestamp"];
const READ_AFTER_INGRESS = ["priority", "egress_rid"];
const SET_BEFORE_EGRESS = [
  "instance_type",
  "egress_spec",
  "egress_rid",
  "egress_global_timestamp",
  "enq_timestamp",
  "enq_qdepth",
  "deq_timedelta",
  "deq_qdepth",
];

/**
 * A resident never touches the switch's standard metadata. It has a private copy, called `standard`,
 * which the glue fills with what the resident would see alone, and reads its decisions from. Every
 * field costs time on every packet, so the copy keeps only those that the resident mentions.
 */
export function glueFor(resident: Bmv2Json, standard: string, sockets: Sockets): Glue {
  const used = keepUsedFields(resident, standard);
  const ifUsed = <T>(name: string, make: (own: FieldRef) => T): T[] => (used.has(name) ? [make([standard, name])] : []);
  const real = (name: string): FieldRef => [STANDARD_METADATA, name];
  const copyIn = (name: string): Primitive[] => ifUsed(name, (own) => assign(own, field(real(name))));
  const copyOut = (name: string, to: FieldRef = real(name)): Primitive[] =>
    ifUsed(name, (own) => assign(to, field(own)));
  const notes = (socket: FieldRef): boolean => allFieldRefs(resident).includes(socket);

  const length = operation(field(real("packet_length")), "-", constant(SHIM_BYTES));
  const port = field(sockets.shim_port);
  const loops = notes(sockets.resubmit_list) || notes(sockets.recirculate_list);
  // An ingress clone is parsed with stale metadata, but with a physical port, which our own copies lack.
  const isOwnCopy = operation(equal(sockets.own_copy, 1), "and", equal(real("ingress_port"), 0));
  const grows = canGrow(resident);

  return {
    parser: [
      ...ifUsed("ingress_port", (own) => set(own, loops ? choice(isOwnCopy, field(own), port) : port)),
      ...(loops
        ? ifUsed("instance_type", (own) => set(own, choice(isOwnCopy, field(real("instance_type")), constant(0))))
        : []),
      ...ifUsed("packet_length", (own) => set(own, length)),
      ...(loops ? [set(sockets.entry_port, port)] : []),
      ...(grows ? [set(sockets.payload_bytes, length)] : []),
    ],
    ingress: {
      before: SET_BEFORE_INGRESS.flatMap(copyIn),
      after: [
        ...copyOut("egress_spec", sockets.out_port),
        ...copyOut("mcast_grp", sockets.group),
        ...READ_AFTER_INGRESS.flatMap((name) => copyOut(name)),
        ...(notes(sockets.exited) ? [assign(sockets.exited, constant(0))] : []),
      ],
    },
    egress: {
      before: [
        ...SET_BEFORE_EGRESS.flatMap(copyIn),
        ...ifUsed("egress_port", (own) => assign(own, field(sockets.out_port))),
        ...ifUsed("packet_length", (own) => assign(own, length)),
      ],
      after: [...copyOut("egress_spec"), ...(grows ? [countEmittedBytes(resident, sockets)] : [])],
    },
  };
}

function keepUsedFields(resident: Bmv2Json, standard: string): Set<string> {
  const header = named(resident.headers, standard);
  const type = named(resident.header_types, header.header_type);
  const isUsedWhole =
    allNodes(resident).some((node) => "type" in node && node.type === "header" && node.value === standard) ||
    resident.headers.some((other) => other !== header && other.header_type === type.name);
  if (!isUsedWhole) {
    const used = new Set(allFieldRefs(resident).flatMap(([owner, name]) => (owner === standard ? [name] : [])));
    type.fields = type.fields.filter(([name]) => used.has(name) && name !== "_padding");
    const bits = type.fields.reduce((sum, [, width]) => sum + Number(width), 0);
    if (bits % 8 !== 0) type.fields.push(["_padding", 8 - (bits % 8), false]);
  }
  return new Set(type.fields.map(([name]) => name));
}
