import type { MessageInitShape } from "@bufbuild/protobuf";
import { allOnes, toBytes } from "../../../p4/bytes.ts";
import {
  type MatchField,
  MatchField_MatchType as MatchType,
  type Table,
} from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { FieldMatch, FieldMatchSchema, TableEntry } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { KeyMatch } from "../../json/program.ts";
import { decodeBits, demand } from "./protocol.ts";

type MatchInit = MessageInitShape<typeof FieldMatchSchema>;

/** An entry's identity as the engine has it, where the lowest priority wins. */
export interface Key {
  match: readonly KeyMatch[];
  priority: number;
}

const TOP_PRIORITY = 2 ** 31 - 1;
const CASES = new Map([
  [MatchType.EXACT, "exact"],
  [MatchType.LPM, "lpm"],
  [MatchType.TERNARY, "ternary"],
  [MatchType.RANGE, "range"],
  [MatchType.OPTIONAL, "optional"],
]);

const caseOf = ({ match }: MatchField): string | undefined =>
  match.case === "matchType" ? CASES.get(match.value) : undefined;
const takesPriority = (table: Table): boolean =>
  table.matchFields.some((field) => caseOf(field) !== "exact" && caseOf(field) !== "lpm");

export function decodeKey(table: Table, entry: TableEntry): Key {
  let found = 0;
  const match = table.matchFields.map((field) => {
    const given = entry.match.find(({ fieldId }) => fieldId === field.id);
    if (given) found++;
    return given ? decodeMatch(field, given) : wildcard(field);
  });
  demand(found === entry.match.length, "the match has an unknown or repeated field");
  if (!takesPriority(table)) {
    demand(entry.priority === 0, "this table takes no priority");
    return { match, priority: 0 };
  }
  demand(entry.priority > 0, "this table needs a priority above 0");
  return { match, priority: TOP_PRIORITY - entry.priority };
}

export function encodeKey(table: Table, key: Key): { match: MatchInit[]; priority: number } {
  const match = table.matchFields.flatMap((field, position) => {
    const own = key.match[position];
    const fieldMatchType = own && encodeMatch(field, own);
    return fieldMatchType ? [{ fieldId: field.id, fieldMatchType }] : [];
  });
  return { match, priority: takesPriority(table) ? TOP_PRIORITY - key.priority : 0 };
}

function wildcard(field: MatchField): KeyMatch {
  const kind = caseOf(field);
  demand(kind !== "exact", `exact field ${field.id} is missing`);
  if (kind === "lpm") return { kind, value: 0n, prefixLength: 0 };
  if (kind === "range") return { kind, low: 0n, high: allOnes(field.bitwidth) };
  return { kind: "ternary", value: 0n, mask: 0n };
}

function decodeMatch(field: MatchField, { fieldMatchType: given }: FieldMatch): KeyMatch {
  const { bitwidth } = field;
  const bits = (bytes: Uint8Array): bigint => decodeBits(bytes, bitwidth);
  demand(given.case !== undefined && given.case === caseOf(field), `field ${field.id} is ${caseOf(field)}`);
  switch (given.case) {
    case "exact":
      return { kind: "exact", value: bits(given.value.value) };
    case "optional":
      return { kind: "ternary", value: bits(given.value.value), mask: allOnes(bitwidth) };
    case "ternary": {
      const [value, mask] = [bits(given.value.value), bits(given.value.mask)];
      demand(mask !== 0n, "omit a field whose mask is 0");
      demand((value & mask) === value, "a value has bits outside its mask");
      return { kind: "ternary", value, mask };
    }
    case "lpm": {
      const [value, prefixLength] = [bits(given.value.value), given.value.prefixLen];
      demand(prefixLength > 0 && prefixLength <= bitwidth, `a prefix must be of 1 to ${bitwidth} bits, or omitted`);
      demand((value & allOnes(paddedWidth(bitwidth) - prefixLength)) === 0n, "a value has bits past its prefix");
      return { kind: "lpm", value, prefixLength };
    }
    case "range": {
      const [low, high] = [bits(given.value.low), bits(given.value.high)];
      // BMv2 judges this by the length of the bytes, not by the field's width.
      const { length } = given.value.low;
      demand(low !== 0n || given.value.high.length !== length || high !== allOnes(8 * length), "omit a full range");
      demand(low <= high, "a range ends before it starts");
      return { kind: "range", low, high };
    }
  }
}

/** Undefined for a match that takes every value. */
function encodeMatch(field: MatchField, match: KeyMatch): MatchInit["fieldMatchType"] | undefined {
  if (match.kind === "range") {
    // So BMv2 spells out a full range on a field that is not whole bytes.
    if (match.low === 0n && match.high === allOnes(paddedWidth(field.bitwidth))) return undefined;
    return { case: "range", value: { low: toBytes(match.low), high: toBytes(match.high) } };
  }
  const value = toBytes(match.value);
  if (match.kind === "exact") return { case: "exact", value: { value } };
  if (match.kind === "lpm") {
    return match.prefixLength === 0 ? undefined : { case: "lpm", value: { value, prefixLen: match.prefixLength } };
  }
  if (match.mask === 0n) return undefined;
  if (caseOf(field) === "optional") return { case: "optional", value: { value } };
  return { case: "ternary", value: { value, mask: toBytes(match.mask) } };
}

function paddedWidth(bitwidth: number): number {
  return 8 * Math.ceil(bitwidth / 8);
}
