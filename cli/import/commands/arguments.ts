import { invalid } from "../../../base/fleet-error.ts";
import { allOnes } from "../../../p4/bytes.ts";
import { encodeAction } from "../../../p4/entries/action.ts";
import { encodeMatch, formatMatch, matchKindOf } from "../../../p4/entries/field-match.ts";
import { parseValue, prefixMask } from "../../../p4/entries/value.ts";
import { aliasOf, byId, findObject } from "../../../p4/p4info/lookup.ts";
import type { MatchField, P4Info, Table } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import { type Call, type Entry, wholeIn } from "./switch-state.ts";

/* Gives names to simple_switch_CLI's positional keys and parameters. */

export function readCall(p4info: P4Info, table: Table, words: readonly string[], use: "entry" | "default"): Call {
  const [name = "", ...values] = words.filter((word) => word !== "=>");
  const offered = table.actionRefs.flatMap(({ id }) => byId(p4info.actions, id) ?? []);
  const action = findObject(offered, name, `action of table ${aliasOf(table)}`);
  checkCount(`action ${aliasOf(action)}`, "parameters", action.params, values);
  const parameters = Object.fromEntries(action.params.map(({ name }, at) => [name, values[at] ?? ""]));
  const call = { name: aliasOf(action), ...(values.length > 0 && { parameters }) };
  encodeAction(p4info, table, call, use);
  return call;
}

/** Reads `KEY... => REST... [PRIORITY]`. */
export function readKey(table: Table, words: readonly string[]): Omit<Entry, "line" | "action"> & { rest: string[] } {
  const fields = table.matchFields;
  const arrow = words.indexOf("=>");
  const keys = words.slice(0, arrow < 0 ? fields.length : arrow);
  const rest = words.slice(arrow < 0 ? fields.length : arrow + 1);
  checkCount(`table ${aliasOf(table)}`, "key fields", fields, keys);
  const isRanked = fields.some((field) => !["exact", "lpm"].includes(matchKindOf(field)));
  const priority = isRanked ? wholeIn(rest.pop(), "the priority at the end of the line") : undefined;
  const match = Object.fromEntries(
    fields.flatMap((field, at) => {
      const encoded = encodeMatch(field, masked(field, keys[at] ?? ""));
      return encoded ? [[field.name, formatMatch(field, encoded)]] : [];
    }),
  );
  return { match, priority, identity: JSON.stringify([match, priority]), rest };
}

/** BMv2 ignores the bits outside a mask or a prefix, as in 10.0.1.1/24, where P4Runtime refuses them. */
function masked(field: MatchField, word: string): string {
  const { name, bitwidth } = field;
  const kind = matchKindOf(field);
  const [value = "", bound, ...more] = word.split(kind === "lpm" ? "/" : "&&&");
  if (bound === undefined || more.length > 0 || kind === "exact" || kind === "range") return word;
  const number = parseValue(value, bitwidth, name);
  if (kind === "lpm") {
    const length = wholeIn(bound, `the prefix length of ${name}`, 0, bitwidth);
    return `${number & prefixMask(length, bitwidth)}/${length}`;
  }
  // The CLI takes a mask in whole bytes, so 0xffff is a usual one for a 9-bit port.
  const mask = parseValue(bound, Math.ceil(bitwidth / 8) * 8, `the mask of ${name}`) & allOnes(bitwidth);
  if (kind === "ternary") return `${number & mask}&&&${mask}`;
  if (mask === 0n || mask === allOnes(bitwidth)) return mask === 0n ? "*" : value;
  throw invalid(`${name} is optional, so its mask is all ones or 0`);
}

function checkCount(owner: string, what: string, wanted: readonly { name: string }[], given: readonly string[]): void {
  if (given.length === wanted.length) return;
  const names = wanted.map(({ name }) => name).join(" ") || "none";
  throw invalid(`${owner} has ${wanted.length} ${what} (${names}), and the line gives ${given.length}`);
}
