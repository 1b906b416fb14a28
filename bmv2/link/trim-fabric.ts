import type { Bmv2Json } from "../json/schema.ts";
import { DETAILS, type FabricFields, REQUESTS, SCALARS, STANDARD_METADATA } from "./fabric-fields.ts";
import { keepFields, mentionedFields, moveToScratch } from "./scratch.ts";
import { named } from "./syntax.ts";

/** What BMv2 itself needs of standard metadata. It fills in each of the other fields only if that exists. */
const REQUIRED = ["ingress_port", "egress_spec", "egress_port", "instance_type", "packet_length", "egress_rid"];
/** BMv2 fills in all of these or none. */
const QUEUEING = ["enq_timestamp", "enq_qdepth", "deq_timedelta", "deq_qdepth"];

/** The fabric's metadata that only classification uses, and what is written before it is read, as p4c's temporaries are. */
const NOT_FOR_RESIDENTS = /^(?!metadata_t\.)|^metadata_t\._(flow_|spread|bucket|selection)/;

/** Spares every packet the metadata that a linked pipeline does not need. `used` has those of its fields that residents mention. */
export function trimFabric(linked: Bmv2Json, fields: FabricFields, used: ReadonlySet<string>): void {
  const unused = [
    ...[...REQUESTS, "exited" as const].filter((key) => !used.has(key)),
    ...Object.entries(DETAILS).flatMap(([key, requests]) =>
      requests.some((request) => used.has(request)) ? [] : [key as keyof FabricFields],
    ),
  ];
  const idle = new Set(unused.map((key) => fields[key][1]));
  const { open } = moveToScratch(
    linked,
    "classification",
    ([header, name]) => header === SCALARS && (idle.has(name) || NOT_FOR_RESIDENTS.test(name)),
  );
  named(named(linked.parsers, "parser").parse_states, "frame").parser_ops.unshift(...open);

  const mentioned = mentionedFields(linked, STANDARD_METADATA);
  const kept = new Set([...REQUIRED, ...mentioned, ...(QUEUEING.some((name) => mentioned.has(name)) ? QUEUEING : [])]);
  keepFields(linked, STANDARD_METADATA, kept);
  linked.field_aliases = linked.field_aliases.filter(([, [, name]]) => kept.has(name));
}
