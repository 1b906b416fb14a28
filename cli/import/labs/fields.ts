import { z } from "zod";
import { FleetError } from "../../../base/fleet-error.ts";
import { isMapping, readDocument } from "../../../input/documents.ts";
import { isCommentKey } from "../../../input/json.ts";
import { parseShape } from "../../../resources/parse-shape.ts";
import type { Input } from "../importer.ts";
import { Part } from "../part.ts";
import type { CpuPort, FileReference } from "./project.ts";

/* Typed reading of a topology file's parts. */

export function rootOf({ bytes, file }: Input): Part {
  const document = readDocument(bytes, file);
  return new Part(document, document.value);
}

function read<T>(part: Part, schema: z.ZodType<T>): T {
  try {
    return parseShape(schema, part.value);
  } catch (error) {
    throw error instanceof FleetError ? part.error(`${part.name}: ${error.message}`) : error;
  }
}

const TEXT = z.string();
const AMOUNT = z.union([z.number(), TEXT]);
const WHOLE = z.union([z.int().min(0), TEXT.regex(/^\d{1,9}$/, "this must be a whole number").transform(Number)]);
const optional =
  <T>(schema: z.ZodType<T>) =>
  (part: Part): T | undefined =>
    part.value === undefined || part.value === null ? undefined : read(part, schema);

export const requiredText = (part: Part): string => read(part, TEXT);
export const text = optional(TEXT);
export const amount = optional(AMOUNT);
export const whole = optional(WHOLE);
/** As in Python, 0 and "" are false, and "false" is not. */
export const flag = optional(z.coerce.boolean());

/** A setting, or else its default. Both have been read, so a default that all override is not listed as skipped. */
export const ownOr = (own: Part, usual: Part): Part => (own.exists ? own : usual);

export function reference(part: Part): FileReference | undefined {
  const path = text(part);
  return path ? { path, where: part.where } : undefined;
}

/** BMv2 takes 0 for no CPU port. */
export function cpuPortIn(part: Part): CpuPort | undefined {
  const port = part.value === false ? undefined : whole(part);
  return port ? { port, where: part.where } : undefined;
}

/** Mininet's order of names, in which s2 comes before s10. */
export const compareNames = new Intl.Collator("en", { numeric: true }).compare;

export function itemsOf(part: Part): Part[] {
  if (Array.isArray(part.value)) return part.value.map((_, at) => part.get(at));
  if (part.exists) throw part.error(`${part.name} must be a list`);
  return [];
}

export function membersOf(part: Part): Part[] {
  if (part.exists && !isMapping(part.value)) throw part.error(`${part.name} must be a mapping of names`);
  return part.entries().filter(({ name }) => !isCommentKey(name));
}

/** Lists what nothing has read, but for keys that are switched off, or that `isHarmless`. */
export function unreadIn(root: Part, isHarmless: (key: string) => boolean = () => false): string[] {
  return root
    .unread()
    .filter(({ name, value }) => value !== false && value !== null && !isCommentKey(name) && !isHarmless(name))
    .map(({ where, name }) => `${where}: ${name}${REASONS.has(name) ? ` (${REASONS.get(name)})` : ""}`);
}

const REASONS = new Map(
  Object.entries({
    exec_scripts: "no script is run",
    tasks_file: "run its commands with p4fleet lab exec",
    pcap_dump: "run p4fleet capture, or tcpdump on an interface from p4fleet lab status",
  }),
);
