import { invalid } from "../../p4/fleet-error.ts";
import type { P4Info } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Bmv2Json } from "./schema.ts";

/** Refuses a program whose P4Info names tables that its JSON lacks. */
export function validatePipeline(json: Bmv2Json, p4info: P4Info): void {
  const tables = new Map(json.pipelines.flatMap((pipeline) => pipeline.tables.map((table) => [table.name, table])));
  for (const { preamble, matchFields } of p4info.tables) {
    if (tables.get(preamble?.name ?? "")?.key.length !== matchFields.length) {
      throw invalid(`table ${preamble?.name} differs between the P4Info and the JSON; take both from one run of p4c`);
    }
  }
}
