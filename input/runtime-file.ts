import { z } from "zod";
import { type FieldPath, FleetError, invalid } from "../base/fleet-error.ts";
import { parseShape } from "../resources/parse-shape.ts";
import { isMapping, type Located, located, type Manifest, readDocument } from "./documents.ts";
import { isCommentKey } from "./json.ts";
import { readSource, relativeTo } from "./source.ts";

const ignored = z.unknown().optional();
const fields = z.record(z.string(), z.unknown());
const replicas = z.array(z.strictObject({ egress_port: z.unknown(), instance: ignored }));

const tableEntry = z.strictObject({
  table: z.string(),
  match: fields.optional(),
  action_name: z.string(),
  action_params: fields.optional(),
  priority: ignored,
  default_action: z.coerce.boolean().optional(),
});

/** The P4 tutorials' sN-runtime.json. The values are left for the controller to check against the P4Info. */
const runtimeFile = z.strictObject({
  target: ignored,
  p4info: z.string().optional(),
  bmv2_json: z.string().optional(),
  table_entries: z.array(tableEntry.optional()).default([]),
  multicast_group_entries: z
    .array(z.strictObject({ multicast_group_id: z.unknown(), replicas }).optional())
    .default([]),
  clone_session_entries: z
    .array(
      z
        .strictObject({
          clone_session_id: z.unknown(),
          replicas,
          packet_length_bytes: z.literal(0, "BMv2 cannot cut clones short over P4Runtime; remove this").optional(),
        })
        .optional(),
    )
    .default([]),
});

type Written = z.infer<typeof runtimeFile>;

const NULLABLE = new Set(["match", "action_params", "priority", "default_action"]);

const FIELD_NAMES = new Map<unknown, string>(
  Object.entries({ action: "action_name", parameters: "action_params", port: "egress_port" }),
);

interface WrittenTable {
  entries: object[];
  defaultAction?: unknown;
}

export interface RuntimeFile {
  /** A config's spec, with its values unchecked. */
  readonly config: {
    tables: Record<string, WrittenTable>;
    multicastGroups: { id: unknown }[];
    cloneSessions: { id: unknown }[];
  };
  /** The compiled program that it is meant for. */
  readonly program: { readonly path: string | undefined; readonly where: string };
  readonly p4info: string | undefined;
  /** `FILE:LINE` of a part of `config`. */
  locate(path: FieldPath): string | undefined;
}

/** Replaces a config's `runtimeFile` with what it holds. Later errors in those entries point into the file. */
export async function withRuntimeFile(manifest: Located<Manifest>, base: string): Promise<Located<Manifest>> {
  const { spec } = manifest.value;
  if (!isMapping(spec) || spec.runtimeFile === undefined) return manifest;
  const { runtimeFile: name, ...others } = spec;
  const here = ["spec", "runtimeFile"];
  if (typeof name !== "string") throw invalid("this must be the path of a runtime JSON file", here);
  const clash = ["tables", "multicastGroups", "cloneSessions"].find((key) => key in others);
  if (clash) throw invalid(`a config takes its ${clash} from runtimeFile or from itself; keep one`, ["spec", clash]);

  try {
    const source = relativeTo(base, name);
    const { config, locate } = readRuntimeFile(await readSource(source), source);
    return {
      value: { ...manifest.value, spec: { ...others, ...config } },
      locate: (path) => (path[0] === "spec" ? locate(path.slice(1)) : undefined) ?? manifest.locate(path),
    };
  } catch (error) {
    throw error instanceof FleetError ? new FleetError(error.code, error.message, here) : error;
  }
}

/** An error names the file and line. A key that the tutorials ignore is one too, unless it can be listed in `skipped`. */
export function readRuntimeFile(bytes: Uint8Array, name: string, skipped?: string[]): RuntimeFile {
  const file = readDocument(bytes, name);
  const content = withoutComments(file.value) ?? {};
  if (skipped) {
    for (const path of takeUnknownKeys(content))
      skipped.push(`${file.locate(path)}: ${path.at(-1)} (the tutorials ignore it too)`);
  }
  let written: Written;
  try {
    written = parseShape(runtimeFile, content);
  } catch (error) {
    throw located(error, file);
  }
  const { config, origins } = convert(written);
  return {
    config,
    program: { path: written.bmv2_json, where: file.locate(["bmv2_json"]) },
    p4info: written.p4info,
    locate(path) {
      const depth = [4, 3, 2].find((length) => origins.has(path.slice(0, length).join()));
      const origin = depth && origins.get(path.slice(0, depth).join());
      const rest = path.slice(depth).filter((key, at, all) => key !== "action" || all[at + 1] !== "parameters");
      return origin ? file.locate([...origin, ...rest.map((key) => FIELD_NAMES.get(key) ?? key)]) : undefined;
    },
  };
}

/** Deletes the keys that a runtime file does not have, and returns their paths. */
function takeUnknownKeys(content: unknown): FieldPath[] {
  const { issues = [] } = runtimeFile.safeParse(content).error ?? {};
  return issues.flatMap((issue) => {
    if (issue.code !== "unrecognized_keys") return [];
    const path = issue.path.map((key) => (typeof key === "number" ? key : String(key)));
    const owner: object = path.reduce((value: object, key) => Reflect.get(value, key), Object(content));
    for (const key of issue.keys) Reflect.deleteProperty(owner, key);
    return issue.keys.map((key) => [...path, key]);
  });
}

/** `origins` leads from a path in the config to a path in the file. */
function convert(written: Written): { config: RuntimeFile["config"]; origins: Map<string, FieldPath> } {
  const origins = new Map<string, FieldPath>();
  const tables = new Map<string, WrittenTable>();
  for (const [at, entry] of written.table_entries.entries()) {
    if (!entry) continue;
    const table = tables.get(entry.table) ?? { entries: [] };
    const path = ["tables", entry.table];
    if (!tables.has(entry.table)) origins.set(path.join(), ["table_entries", at, "table"]);
    tables.set(entry.table, table);
    const action = { name: entry.action_name, parameters: entry.action_params };
    origins.set([...path, ...(entry.default_action ? ["defaultAction"] : ["entries", table.entries.length])].join(), [
      "table_entries",
      at,
    ]);
    if (entry.default_action) table.defaultAction = action;
    else table.entries.push({ match: entry.match, priority: entry.priority, action });
  }

  const replication = (key: "multicast_group_entries" | "clone_session_entries", list: string): { id: unknown }[] =>
    [...written[key].entries()]
      .flatMap(([at, entry]) => (entry ? [{ at, entry }] : []))
      .map(({ at, entry }, index) => {
        origins.set([list, index].join(), [key, at]);
        const id = "clone_session_id" in entry ? entry.clone_session_id : entry.multicast_group_id;
        return { id, replicas: entry.replicas.map(({ egress_port: port, instance }) => ({ port, instance })) };
      });
  const config = {
    tables: Object.fromEntries(tables),
    multicastGroups: replication("multicast_group_entries", "multicastGroups"),
    cloneSessions: replication("clone_session_entries", "cloneSessions"),
  };
  return { config, origins };
}

/**
 * JSON has no comments, so people write `_comment` keys. An item with nothing else keeps its place, as undefined.
 * An optional key that is null counts as left out, as it does for the tutorials.
 */
function withoutComments(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutComments);
  if (!isMapping(value)) return value;
  const kept = Object.entries(value).filter(
    ([key, each]) => !isCommentKey(key) && (each !== null || !NULLABLE.has(key)),
  );
  if (kept.length === 0 && Object.keys(value).length > 0) return undefined;
  return Object.fromEntries(kept.map(([key, each]) => [key, withoutComments(each)]));
}
