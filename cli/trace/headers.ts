import type { Bmv2Json } from "../../bmv2/json/schema.ts";
import { named, parseStates } from "../../bmv2/link/syntax.ts";
import type { Engine } from "../../bmv2/switch/engine.ts";
import { formatValue } from "../../p4/entries/value.ts";
import type { Step, Values } from "./steps.ts";

/** The valid headers of a packet, by the names that an NF's own program has for them. */
export type Headers = ReadonlyMap<string, Values>;

export interface HeaderReader {
  /** What its parser has found. */
  parsed(engine: Engine): Headers;
  /** What its deparser sends. */
  emitted(engine: Engine): Headers;
}

/** As `formatValue`, with hex where people are used to it. */
export function formatField(value: bigint, field: { name: string; bitwidth: number }): string {
  const isHex = field.bitwidth === 16 && /type|sum/i.test(field.name);
  return isHex ? `0x${value.toString(16).padStart(4, "0")}` : formatValue(value, field);
}

/** Reads the headers of the program `own`, which runs inside `running` with `prefix` before its names. */
export function createHeaderReader(own: Bmv2Json, running: Bmv2Json, prefix: string): HeaderReader {
  // The linker lets programs share headers of one layout, so the two are paired by where they are made valid.
  const twins = validated(running, prefix);
  const aliases = new Map(validated(own, "").map((name, at) => [name, twins[at]]));
  const written = namesAsWritten(own);
  const read = (engine: Engine, names: readonly string[]): Headers => {
    const all = engine.describe();
    return new Map(
      names.flatMap((name) => {
        const values = [...(all.get(aliases.get(name) ?? prefix + name)?.values() ?? [])];
        const { fields } = named(own.header_types, named(own.headers, name).header_type);
        const texts = fields.map(([field, width], at) => [
          field,
          formatField(values[at] ?? 0n, { name: field, bitwidth: Number(width) || 33 }),
        ]);
        return values.length > 0 ? [[written(name), Object.fromEntries(texts)]] : [];
      }),
    );
  };
  const order = own.deparsers.flatMap((deparser) => deparser.order);
  const parsed = [...new Set([...order, ...extracted(own, "")])];
  return { parsed: (engine) => read(engine, parsed), emitted: (engine) => read(engine, order) };
}

export function changesBetween(before: Headers, after: Headers): Step[] {
  const removed = [...before.keys()].filter((header) => !after.has(header));
  const rest = [...after].flatMap(([header, fields]): Step[] => {
    const old = before.get(header);
    if (!old) return [{ kind: "add", header, fields }];
    return Object.entries(fields)
      .filter(([name, to]) => old[name] !== to)
      .map(([name, to]) => ({ kind: "change", field: `${header}.${name}`, from: old[name] ?? "", to }));
  });
  return [...removed.map((header): Step => ({ kind: "remove", header })), ...rest];
}

/** p4c flattens a struct that holds another, and calls its fourth header, `frame.ipv4`, `_frame_ipv43`. */
function namesAsWritten({ headers }: Bmv2Json): (name: string) => string {
  const stemOf = (name: string): string => name.replace(/[[.].*/, "");
  const stems = [...new Set(headers.map(({ name }) => stemOf(name)))].filter((stem) => /^_.+\d$/.test(stem));
  const written = new Map<string, string>();
  for (let at = stems.length - 1; at >= 0; at--) {
    const stem = stems.findLast((each) => !written.has(each) && each.endsWith(String(at)));
    if (stem) written.set(stem, stem.slice(1, -String(at).length));
  }
  const isFlattened = new Set(written.values()).size === stems.length;
  return (name) => (isFlattened ? name.replace(stemOf(name), (stem) => written.get(stem) ?? stem) : name);
}

function extracted(program: Bmv2Json, prefix: string): string[] {
  return parseStates(program)
    .filter(({ name }) => name.startsWith(prefix))
    .flatMap(({ parser_ops }) => parser_ops)
    .flatMap(({ op, parameters: [first] }) =>
      op.startsWith("extract") && first && "type" in first && first.type === "regular" ? [first.value] : [],
    );
}

/** The header of each extraction and of each `setValid`, in the order in which they are written. */
function validated(program: Bmv2Json, prefix: string): string[] {
  const isOwn = ({ name }: { name: string }): boolean => name.startsWith(prefix);
  const inParser = parseStates(program)
    .filter(isOwn)
    .flatMap(({ parser_ops }) => parser_ops.flatMap((op) => (op.op === "primitive" ? [op.parameters[0]] : [])));
  const added = [...inParser, ...program.actions.filter(isOwn).flatMap(({ primitives }) => primitives)].flatMap(
    ({ op, parameters: [first] }) => (op === "add_header" && first?.type === "header" ? [first.value] : []),
  );
  return [...extracted(program, prefix), ...added];
}
