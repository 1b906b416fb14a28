import { equals, fromBinary } from "@bufbuild/protobuf";
import { same } from "../../base/same.ts";
import { pack, unpack } from "../../bmv2/switch/p4runtime/protocol.ts";
import { nameOf } from "../../p4/p4info/lookup.ts";
import type { Program } from "../../p4/program.ts";
import { type P4Info, P4InfoSchema } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { P4DeviceConfigSchema } from "../../proto/gen/p4/tmp/p4config_pb.ts";

/** BMv2's JSON, if the device config is that in PI's wrapper. Anything else is returned as it is. */
export function unwrapped(deviceConfig: Uint8Array): Uint8Array {
  try {
    const { deviceData } = fromBinary(P4DeviceConfigSchema, deviceConfig);
    return !startsAsJson(deviceConfig) && startsAsJson(deviceData) ? deviceData : deviceConfig;
  } catch {
    return deviceConfig;
  }
}

const startsAsJson = (bytes: Uint8Array): boolean => /^\s*\{/.test(new TextDecoder().decode(bytes.subarray(0, 256)));

/** Whether two programs differ at most in where their source stood. As on BMv2, no device config means the running one. */
export function isSameProgram(running: Program, pushed: Program): boolean {
  if (!equals(P4InfoSchema, essenceOf(running.p4info), essenceOf(pushed.p4info))) return false;
  if (pushed.deviceConfig.length === 0 || same(running.deviceConfig, pushed.deviceConfig)) return true;
  try {
    return same(withoutLocations(running), withoutLocations(pushed));
  } catch {
    // Other targets' programs are opaque.
    return false;
  }
}

/** Leaves out source locations, which the schema lacks, and what repeats the JSON and is lost on clients of older protos. */
function essenceOf(p4info: P4Info): P4Info {
  const essence = unpack(P4InfoSchema, pack(P4InfoSchema, p4info));
  for (const table of essence.tables) [table.initialDefaultAction, table.hasInitialEntries] = [undefined, false];
  return essence;
}

interface Named {
  readonly name: string;
}

/** p4c names the tables and actions that it makes after a file and a line, so those are numbered in order instead. */
function withoutLocations({ p4info, deviceConfig }: Program): unknown {
  const { program: _file, __meta__: _compiler, ...json } = JSON.parse(new TextDecoder().decode(deviceConfig));
  const visible = new Set([...p4info.tables, ...p4info.actions].map(nameOf));
  const objects: Named[] = [...json.actions, ...json.pipelines.flatMap(({ tables }: { tables: Named[] }) => tables)];
  const made = objects.filter(({ name }) => /\d$/.test(name) && !visible.has(name));
  const numbers = new Map(made.map(({ name }, at) => [name, `#${at}`]));
  function strip(value: unknown): unknown {
    if (typeof value === "string") return numbers.get(value) ?? value;
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return value.map(strip);
    const fields = Object.entries(value).filter(([key]) => key !== "source_info");
    return Object.fromEntries(fields.map(([key, each]) => [strip(key), strip(each)]));
  }
  return strip(json);
}
