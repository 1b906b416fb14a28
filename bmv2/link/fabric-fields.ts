import type { Bmv2Json, FieldRef } from "../json/schema.ts";
import { named } from "./syntax.ts";

/** The fields of fabric.p4's metadata in which a resident asks for something. Zero asks for nothing. */
export const REQUESTS = [
  "digested",
  "clone_list",
  "resubmit_list",
  "group",
  "header_bytes",
  "recirculate_list",
] as const;

/** The fields that only serve a request, each with those requests. One that lists itself is kept wherever it is used. */
export const DETAILS = {
  session: ["clone_list"],
  clone_doublings: ["clone_list"],
  clone_bytes: ["clone_list"],
  entry_port: ["resubmit_list", "recirculate_list"],
  own_copy: ["resubmit_list", "recirculate_list"],
  payload_bytes: ["header_bytes", "payload_bytes"],
  arrival_bytes: ["header_bytes"],
} as const;

const OTHERS = ["running", "out_port", "exited", "from_slot", "next", "tally"] as const;

export type Request = (typeof REQUESTS)[number];

/** The fields of the compiled fabric through which a resident and the fabric talk to each other. */
export type FabricFields = Record<Request | keyof typeof DETAILS | (typeof OTHERS)[number] | "shim_port", FieldRef>;

export const STANDARD_METADATA = "standard_metadata";
/** The header in which p4c keeps a program's own metadata and its temporaries. */
export const SCALARS = "scalars";

/* Names and numbers from fabric.p4. */
export const DROP_PORT = 511;
export const LOOP_PORTS = 384;
export const REPLICA = 5;
export const Next = { DISCARD: 0, CLASSIFY: 4 } as const;
/** The ids of its field lists. */
export const [CARRIED, RESIDENTS] = [1, 2];
export const RULES = "FabricIngress.rules";
/** The first table of a pass that classifies. */
export const TAPS = "FabricIngress.Capture.taps";

/**
 * Finds the fields under the names that p4c gave them, such as `metadata_t._running0`. In a linked pipeline they are
 * part of standard metadata, which spares BMv2 a header.
 */
export function findFabricFields(fabric: Bmv2Json): FabricFields {
  const scalars = named(fabric.header_types, named(fabric.headers, SCALARS).header_type).fields.map(([name]) => name);
  const headers = fabric.headers.map(({ name }) => name);
  const compiled = (names: string[], name: string): string => {
    const found = names.find((each) => new RegExp(`(^|\\.)_?${name}\\d*$`).test(each));
    if (!found) throw new Error(`the compiled fabric has no ${name}`);
    return found;
  };
  const names = [...REQUESTS, ...Object.keys(DETAILS), ...OTHERS];
  const metadata = Object.fromEntries(names.map((name) => [name, [STANDARD_METADATA, compiled(scalars, name)]]));
  return { ...metadata, shim_port: [compiled(headers, "shim"), "port"] } as FabricFields;
}

/** The names of the fabric's fields that a resident mentions, once it is adapted. */
export function fabricFieldsIn(refs: readonly FieldRef[], fields: FabricFields): Set<string> {
  const mentioned = new Set(refs.flatMap(([header, name]) => (header === STANDARD_METADATA ? [name] : [])));
  return new Set(Object.entries(fields).flatMap(([key, [, name]]) => (mentioned.has(name) ? [key] : [])));
}
