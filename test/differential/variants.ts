import { parseBmv2Json } from "../../bmv2/json/parse.ts";
import type { Bmv2Json } from "../../bmv2/json/schema.ts";
import { startWith } from "../../bmv2/link/control-flow.ts";
import { nextId } from "../../bmv2/link/merge.ts";
import { allFieldRefs, allPrimitives, constant, named, set } from "../../bmv2/link/syntax.ts";
import { varbitZeroing } from "../../bmv2/link/varbits.ts";
import type { Program } from "../../p4/program.ts";

/* Some programs give no two runs alike, even alone. These edits make them repeatable, and all runs get the same one. */

const UNREPEATABLE =
  /^(ingress_global_timestamp|egress_global_timestamp|enq_timestamp|enq_qdepth|deq_timedelta|deq_qdepth)$/;

const withJson = ({ p4info }: Program, json: Bmv2Json): Program => ({
  p4info,
  deviceConfig: Buffer.from(JSON.stringify(json)),
});

/** The program with zero for each time and queue depth, and the upper bound for each random number. Undefined if it reads none. */
export function withoutChance(program: Program): Program | undefined {
  const json = parseBmv2Json(program.deviceConfig);
  const reads = allFieldRefs(json).filter(
    ([header, name]) => header === "standard_metadata" && UNREPEATABLE.test(name),
  );
  const draws = allPrimitives(json).filter(({ op }) => op === "modify_field_rng_uniform");
  if (reads.length + draws.length === 0) return undefined;
  const name = "stopped clock";
  const { fields } = named(json.header_types, named(json.headers, "standard_metadata").header_type);
  json.header_types.push({ name, id: nextId(json.header_types), fields });
  json.headers.push({ name, id: nextId(json.headers), header_type: name, metadata: true });
  for (const read of reads) read[0] = name;
  for (const draw of draws) Object.assign(draw, { op: "assign", parameters: [draw.parameters[0], draw.parameters[2]] });
  return withJson(program, json);
}

/**
 * The program with every header zeroed before it parses. P4 leaves the fields of an invalid header
 * undefined: BMv2 has there what some earlier packet left, and the embedded switch has zeros.
 */
export function withoutLeftovers(program: Program): Program {
  const json = parseBmv2Json(program.deviceConfig);
  const zeroing = json.headers
    .filter(({ metadata }) => !metadata)
    .flatMap(({ name, header_type }) =>
      named(json.header_types, header_type).fields.flatMap(([field, width]) =>
        width === "*" ? [] : [set([name, field], constant(0))],
      ),
    );
  startWith(json, "zero fields", zeroing);
  startWith(json, "zero all varbits", varbitZeroing(json));
  return withJson(program, json);
}
