import { SHIM_BYTES } from "../../p4/fabric/constants.ts";
import type { Bmv2Json, FieldRef, Operand, ParserOp, Primitive } from "../json/schema.ts";
import { type FabricFields, Next, STANDARD_METADATA } from "./fabric-fields.ts";
import { canGrow, canShrink, countEmittedBytes, countParsedBytes, updateLength } from "./growth.ts";
import { keepFields, looseMetadata, mentionedFields } from "./scratch.ts";
import { allFieldRefs, assign, choice, constant, equal, field, named, nodesOf, operation, set } from "./syntax.ts";
import { clearInReplica, LENGTH_LIMIT } from "./truncate.ts";

/** The assignments that run around a resident's own code. */
export interface Glue {
  parser: ParserOp[];
  ingress: { before: Primitive[]; after: Primitive[] };
  egress: { before: Primitive[]; after: Primitive[] };
}

const SET_BEFORE_INGRESS = ["parser_error", "checksum_error", "ingress_global_timestamp"];
const READ_AFTER_INGRESS = ["egress_spec", "priority", "egress_rid"];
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
 * The switch's fields that hold just what the resident would see alone, that no later pass inherits,
 * and that the fabric does not trust. A resident may use them directly, which saves copying.
 */
const DIRECT = new Set(
  [...SET_BEFORE_INGRESS, ...READ_AFTER_INGRESS, ...SET_BEFORE_EGRESS].filter(
    (name) => name !== "ingress_global_timestamp" && name !== "instance_type",
  ),
);

/**
 * A resident has a private copy of standard metadata, called `standard`, which the glue fills with
 * what the resident would see alone, and reads its decisions from. Every field costs time on every
 * packet, so the copy keeps only those that the resident mentions and cannot use directly. If the resident has a clock
 * of its own, `clockOffset` is the field that says how far that is ahead of the switch's.
 */
export function glueFor(resident: Bmv2Json, standard: string, fields: FabricFields, clockOffset?: FieldRef): Glue {
  const used = keepPrivateFields(resident, standard, fields);
  const ifUsed = <T>(name: string, make: (own: FieldRef) => T): T[] => (used.has(name) ? [make([standard, name])] : []);
  const real = (name: string): FieldRef => [STANDARD_METADATA, name];
  const seen = (name: string): Operand =>
    clockOffset && name === "ingress_global_timestamp"
      ? operation(field(real(name)), "+", field(clockOffset))
      : field(real(name));
  const copyIn = (name: string): Primitive[] => ifUsed(name, (own) => assign(own, seen(name)));
  const copyOut = (name: string, to: FieldRef = real(name)): Primitive[] =>
    ifUsed(name, (own) => assign(to, field(own)));
  const notes = (key: FieldRef): boolean => allFieldRefs(resident).includes(key);

  const length = operation(field(real("packet_length")), "-", constant(SHIM_BYTES));
  const port = field(fields.shim_port);
  const loops = notes(fields.resubmit_list) || notes(fields.recirculate_list);
  // An ingress clone is parsed with stale metadata, but with a physical port, which our own copies lack.
  const isOwnCopy = operation(equal(fields.own_copy, 1), "and", equal(real("ingress_port"), 0));
  const grows = canGrow(resident);
  const resizes = grows || canShrink(resident);
  if (resizes) countParsedBytes(resident, fields);
  const ifTruncates = (primitive: Primitive): Primitive[] => (notes(LENGTH_LIMIT) ? [primitive] : []);
  // The truncation pass comes before a classification.
  const next = choice(equal(LENGTH_LIMIT, 0), field(fields.next), constant(Next.CLASSIFY));

  // A clone or a truncation in egress has the packet classified after all, by the port that the resident chose.
  const needsPort = used.has("egress_port") || notes(fields.clone_list) || notes(LENGTH_LIMIT);

  return {
    parser: [
      ...ifUsed("ingress_port", (own) => set(own, loops ? choice(isOwnCopy, field(own), port) : port)),
      ...(loops
        ? ifUsed("instance_type", (own) => set(own, choice(isOwnCopy, field(real("instance_type")), constant(0))))
        : []),
      ...ifUsed("packet_length", (own) => set(own, length)),
      ...(loops ? [set(fields.entry_port, port)] : []),
      ...(resizes ? [set(fields.payload_bytes, length)] : []),
    ],
    ingress: {
      before: SET_BEFORE_INGRESS.flatMap(copyIn),
      after: [
        ...copyOut("mcast_grp", fields.group),
        ...READ_AFTER_INGRESS.flatMap((name) => copyOut(name)),
        ...(needsPort ? [assign(fields.out_port, field(real("egress_spec")))] : []),
        ...(notes(fields.exited) ? [assign(fields.exited, constant(0))] : []),
      ],
    },
    egress: {
      before: [
        ...SET_BEFORE_EGRESS.flatMap(copyIn),
        ...ifUsed("egress_port", (own) => assign(own, field(fields.out_port))),
        ...ifUsed("packet_length", (own) => assign(own, length)),
        ...ifTruncates(clearInReplica(LENGTH_LIMIT)),
      ],
      after: [
        ...copyOut("egress_spec"),
        ...(grows ? [countEmittedBytes(resident, fields)] : []),
        ...(resizes ? [updateLength(resident, fields)] : []),
        ...ifTruncates(assign(fields.next, next)),
      ],
    },
  };
}

function keepPrivateFields(resident: Bmv2Json, standard: string, fields: FabricFields): Set<string> {
  if (looseMetadata(resident).has(standard)) {
    // The switch samples a digest after the fabric's part of ingress, which changes the real fields.
    const sampled = nodesOf(resident.learn_lists.flatMap(({ elements }) => elements)).flatMap((node) =>
      "type" in node && node.type === "field" && node.value[0] === standard ? node.value[1] : [],
    );
    for (const ref of allFieldRefs(resident).filter(
      ([header, name]) => header === standard && !sampled.includes(name),
    )) {
      if (ref[1] === "mcast_grp") ref.splice(0, 2, ...fields.group);
      else if (DIRECT.has(ref[1])) ref[0] = STANDARD_METADATA;
    }
    keepFields(resident, standard, mentionedFields(resident, standard));
  }
  const type = named(resident.header_types, named(resident.headers, standard).header_type);
  return new Set(type.fields.map(([name]) => name));
}
