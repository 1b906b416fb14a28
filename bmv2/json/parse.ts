import type { z } from "zod";
import { invalid, messageOf } from "../../base/fleet-error.ts";
import { type Bmv2Json, bmv2Json } from "./schema.ts";

/** Every reader of the JSON recurses, BMv2's included, so this bounds the stack of them all. */
const MAX_NESTING = 600;
const REMEDY = "compile the program again with p4c-bm2-ss";

/**
 * Reads the JSON that p4c writes for simple_switch, checking its shape but not its references.
 * `JSON.stringify` of the result is an equivalent program.
 */
export function parseBmv2Json(bytes: Uint8Array): Bmv2Json {
  const document = readDocument(bytes);
  if (nestsDeeperThan(document, MAX_NESTING)) {
    throw invalid(`the BMv2 JSON nests more than ${MAX_NESTING} levels deep; split its longest expression`);
  }
  refuseOtherArchitectures(document);
  const result = bmv2Json.safeParse(document);
  if (result.success) return withActionIds(result.data);
  throw invalid(`this is not BMv2 JSON for v1model: ${describe(result.error.issues)}; ${REMEDY}`);
}

/** Where a table only names its actions, BMv2 takes the first of each name. */
function withActionIds(program: Bmv2Json): Bmv2Json {
  for (const table of program.pipelines.flatMap(({ tables }) => tables)) {
    if (table.action_ids.length > 0) continue;
    table.action_ids = table.actions.flatMap((name) => program.actions.find((each) => each.name === name)?.id ?? []);
  }
  return program;
}

function readDocument(bytes: Uint8Array): object {
  const text = new TextDecoder().decode(bytes).trim();
  if (text === "") throw invalid(`the BMv2 JSON is empty; ${REMEDY}`);
  if (!text.startsWith("{")) throw invalid(`this is not BMv2 JSON, which starts with "{"; ${REMEDY}`);
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalid(`the BMv2 JSON is truncated or malformed (${messageOf(error)}); ${REMEDY}`);
  }
}

function nestsDeeperThan(document: object, limit: number): boolean {
  let level = [document];
  for (let depth = 0; level.length > 0; depth++) {
    if (depth > limit) return true;
    const below: object[] = [];
    for (const parent of level) {
      for (const child of Object.values(parent)) if (typeof child === "object" && child !== null) below.push(child);
    }
    level = below;
  }
  return false;
}

/** PSA and PNA share the file format, and would otherwise be refused for some detail of it. */
function refuseOtherArchitectures(document: object): void {
  const parsers: unknown[] = "parsers" in document && Array.isArray(document.parsers) ? document.parsers : [];
  const names = parsers.map((parser) => (typeof parser === "object" && parser && "name" in parser ? parser.name : ""));
  const architecture = names.includes("ingress_parser") ? "PSA" : names.includes("main_parser") ? "PNA" : undefined;
  if (architecture) {
    throw invalid(`this program is for ${architecture}, and simple_switch runs only v1model; use a Dedicated target`);
  }
}

/** Of a union's failures, the one that got furthest is the alternative that the writer meant. */
function describe(issues: readonly z.core.$ZodIssue[]): string {
  const deepest = (found: readonly z.core.$ZodIssue[]): { path: PropertyKey[]; message: string } => {
    const [issue] = found;
    if (!issue) return { path: [], message: "invalid input" };
    if (issue.code !== "invalid_union" || issue.errors.length === 0) return issue;
    const best = issue.errors.map(deepest).reduce((a, b) => (b.path.length > a.path.length ? b : a));
    return { path: [...issue.path, ...best.path], message: best.message };
  };
  const { path, message } = deepest(issues);
  const place = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`)).join("");
  return `${place.slice(1)}: ${message.replace(/^Invalid input: /, "")}`;
}
