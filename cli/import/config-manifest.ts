import { type FieldPath, FleetError } from "../../base/fleet-error.ts";
import type { Located, Manifest } from "../../input/documents.ts";
import { entriesConfig } from "../../p4/entries/config.ts";
import { encodeEntries } from "../../p4/entries/encode.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { parseShape } from "../../resources/parse-shape.ts";
import { API_VERSION } from "../../resources/resource.ts";

/** What one file puts on a switch. */
export interface Entries {
  readonly config: object;
  locate(path: FieldPath): string | undefined;
}

/** Checks the entries against the program, if it is known, so that a mistake is shown in the file that has it. */
export function configManifest(name: string, entries: Entries, where: string, p4info?: P4Info): Located<Manifest> {
  const spec = Object.fromEntries(Object.entries(entries.config).filter(([, part]) => Object.keys(part).length > 0));
  try {
    const config = parseShape(entriesConfig, spec);
    if (p4info) encodeEntries(p4info, config);
  } catch (error) {
    if (!(error instanceof FleetError)) throw error;
    throw new FleetError(error.code, `${entries.locate(error.path) ?? where}: ${error.message}`);
  }
  return {
    value: { apiVersion: API_VERSION, kind: "NetworkFunctionConfig", metadata: { name }, spec },
    locate: (path) => entries.locate(path.slice(1)) ?? where,
  };
}
