import type { Bmv2Json, FieldRef } from "../json/schema.ts";
import { named } from "./syntax.ts";

/** The fields of fabric.p4's metadata through which a resident and the fabric talk. */
const METADATA = [
  "running",
  "entry_port",
  "own_copy",
  "payload_bytes",
  "header_bytes",
  "out_port",
  "group",
  "session",
  "clone_list",
  "resubmit_list",
  "recirculate_list",
  "digested",
  "exited",
] as const;

/** Where a resident plugs into the compiled fabric. */
export type Sockets = Record<(typeof METADATA)[number] | "shim_port", FieldRef>;

export const STANDARD_METADATA = "standard_metadata";
export const DROP_PORT = 511;

/** Finds the sockets under the names that p4c gave them, such as `metadata_t._running0`. */
export function findSockets(fabric: Bmv2Json): Sockets {
  const scalars = named(fabric.header_types, named(fabric.headers, "scalars").header_type).fields.map(([name]) => name);
  const headers = fabric.headers.map(({ name }) => name);
  const compiled = (names: string[], name: string): string => {
    const found = names.find((each) => new RegExp(`(^|\\.)_?${name}\\d*$`).test(each));
    if (!found) throw new Error(`the compiled fabric has no ${name}`);
    return found;
  };
  const metadata = Object.fromEntries(METADATA.map((name) => [name, ["scalars", compiled(scalars, name)]]));
  return { ...metadata, shim_port: [compiled(headers, "shim"), "port"] } as Sockets;
}
