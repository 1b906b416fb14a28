import { create } from "@bufbuild/protobuf";
import { invalid } from "../../base/fleet-error.ts";
import { type MatchField, MatchField_MatchType as MatchType } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { type FieldMatch, FieldMatchSchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { allOnes, fromBytes, toBytes, toPaddedBytes } from "../bytes.ts";
import { decodeValue, encodeValue, formatValue, isString, parseValue, prefixMask, type Written } from "./value.ts";

export type MatchKind = "exact" | "lpm" | "ternary" | "range" | "optional";

const SEPARATORS: Partial<Record<MatchKind, RegExp>> = { lpm: /\//, ternary: /&&&/, range: /\.\.|->/ };

export function matchKindOf({ name, match }: MatchField): MatchKind {
  if (match.case === "matchType" && match.value !== MatchType.UNSPECIFIED) {
    return MatchType[match.value].toLowerCase() as MatchKind;
  }
  throw invalid(`${name} has the match kind ${match.value}, which is not one of P4Runtime's`);
}

/** Encodes one field of an entry's key. A match on anything at all is undefined, as P4Runtime wants it left out. */
export function encodeMatch(field: MatchField, written: Written | readonly Written[]): FieldMatch | undefined {
  const { id: fieldId, name, bitwidth } = field;
  const kind = matchKindOf(field);
  if (isString(field) && kind !== "exact" && kind !== "optional")
    throw invalid(`${name} is a string, which cannot be matched as ${kind}; make it exact or optional in the program`);
  const [first = "", second] = split(kind, written, bitwidth);
  if (first === "*" && kind !== "exact") return undefined;
  const value = encodeValue(first, field);
  const number = fromBytes(value);

  switch (kind) {
    case "exact":
    case "optional":
      if (second !== undefined) throw invalid(`${name} is matched as ${kind}, so it takes one value`);
      return create(FieldMatchSchema, { fieldId, fieldMatchType: { case: kind, value: { value } } });
    case "lpm": {
      const prefixLen = second === undefined ? bitwidth : parsePrefix(second, bitwidth);
      refuseStrayBits(field, number, prefixMask(prefixLen, bitwidth), `prefix of ${prefixLen}`);
      return prefixLen === 0
        ? undefined
        : create(FieldMatchSchema, { fieldId, fieldMatchType: { case: kind, value: { value, prefixLen } } });
    }
    case "ternary": {
      const mask = second === undefined ? allOnes(bitwidth) : parseValue(second, bitwidth, `the mask of ${name}`);
      refuseStrayBits(field, number, mask, "mask");
      return mask === 0n
        ? undefined
        : create(FieldMatchSchema, { fieldId, fieldMatchType: { case: kind, value: { value, mask: toBytes(mask) } } });
    }
    case "range": {
      const last = second === undefined ? number : parseValue(second, bitwidth, name);
      if (last < number) throw invalid(`the range of ${name} runs backwards; write ${second}..${first}`);
      if (number === 0n && last === allOnes(bitwidth)) return undefined;
      // Padded, because BMv2 takes 00..ff on a wider field for the whole range.
      const [low, high] = [toPaddedBytes(number, bitwidth), toPaddedBytes(last, bitwidth)];
      return create(FieldMatchSchema, { fieldId, fieldMatchType: { case: kind, value: { low, high } } });
    }
  }
}

function split(kind: MatchKind, written: Written | readonly Written[], bitwidth: number): readonly Written[] {
  if (typeof written === "object") return written;
  if (typeof written !== "string") return [written];
  const [address = "", prefix] = written.split("/");
  if (kind === "ternary" && prefix !== undefined) {
    return [address, prefixMask(parsePrefix(prefix, bitwidth), bitwidth).toString()];
  }
  const parts = SEPARATORS[kind] ? written.split(SEPARATORS[kind]) : [];
  return parts.length === 2 ? parts : [written];
}

function parsePrefix(written: Written, bitwidth: number): number {
  if (/^\s*\d+\s*$/.test(String(written)) && Number(written) <= bitwidth) return Number(written);
  throw invalid(`${written} is no prefix length here; write 0 to ${bitwidth}`);
}

function refuseStrayBits(field: MatchField, value: bigint, mask: bigint, what: string): void {
  if ((value & mask) === value) return;
  const [given, masked] = [formatValue(value, field), formatValue(value & mask, field)];
  throw invalid(`${field.name}: ${given} has bits outside its ${what}; write ${masked}`);
}

/** The reverse of `encodeMatch`. */
export function formatMatch(field: MatchField, { fieldMatchType: match }: FieldMatch): string {
  const format = (bytes: Uint8Array): string => decodeValue(bytes, field);
  switch (match.case) {
    case "exact":
    case "optional":
      return format(match.value.value);
    case "lpm":
      return `${format(match.value.value)}/${match.value.prefixLen}`;
    case "ternary": {
      const { value, mask } = match.value;
      return fromBytes(mask) === allOnes(field.bitwidth) ? format(value) : `${format(value)}&&&${format(mask)}`;
    }
    case "range":
      return [...new Set([format(match.value.low), format(match.value.high)])].join("..");
    case undefined:
      return "*";
  }
}
