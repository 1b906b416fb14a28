import type { Program } from "../../p4/program.ts";
import type { Bmv2Json, Primitive } from "../json/schema.ts";
import { replaceEverywhere } from "./control-flow.ts";
import { named, primitive } from "./syntax.ts";

/** The primitive that makes a header valid and does not zero its fields. p4c never emits it. */
export const MARK_VALID = "add_header_fast";

export const markValid = (header: string): Primitive => primitive(MARK_VALID, { type: "header", value: header });

/**
 * A linked pipeline for the embedded switch of release 551445d, which lacks that primitive. It behaves the same: scratch
 * headers become metadata, which is always valid, and the shim is added in the usual way.
 */
export function withoutMarkValid({ p4info, deviceConfig }: Program): Program {
  const linked: Bmv2Json = JSON.parse(Buffer.from(deviceConfig).toString());
  const emitted = named(linked.deparsers, "deparser").order;
  replaceEverywhere(linked, (call) => {
    if (call.op !== MARK_VALID) return [call];
    const header = named(linked.headers, `${call.parameters[0]?.value}`);
    if (emitted.includes(header.name)) return [{ ...call, op: "add_header" }];
    header.metadata = true;
    return [];
  });
  return { p4info, deviceConfig: Buffer.from(JSON.stringify(linked)) };
}
