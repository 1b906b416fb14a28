import ipaddr from "ipaddr.js";
import { invalid } from "../../base/fleet-error.ts";
import { allOnes, fromBytes, toBytes } from "../bytes.ts";

/** A field's value as users write it. Integers above 2^53 come as text. */
export type Written = string | number | boolean;

const FORMS = "write an integer (decimal, 0x or 0b), a MAC, or an IPv4 or IPv6 address";

/** A match field or an action's parameter, as the P4Info has it. */
interface Field {
  readonly name: string;
  readonly bitwidth: number;
  readonly typeName?: { readonly name: string } | undefined;
}

/** Whether a field's type is translated to `sdn_string`. A P4Info gives a width to a field of any other named type. */
export const isString = ({ bitwidth, typeName }: Field): boolean => bitwidth === 0 && typeName !== undefined;

/** A value as P4Runtime carries it: a string's UTF-8, or a number's shortest bytes. */
export function encodeValue(written: Written, field: Field, what = field.name): Uint8Array {
  if (!isString(field)) return toBytes(parseValue(written, field.bitwidth, what));
  // By now 0x10 and 16 are the same number, so its text would be a guess.
  if (typeof written !== "string")
    throw invalid(`${what} is a string; put its value in quotes, which in a shell is '"${written}"'`);
  if (written === "") throw invalid(`${what} is a string, which cannot be empty; give it a value`);
  return Buffer.from(written);
}

/** The reverse of `encodeValue`. */
export const decodeValue = (bytes: Uint8Array, field: Field): string =>
  isString(field) ? Buffer.from(bytes).toString() : formatValue(fromBytes(bytes), field);

/** Reads a value for a field of `bitwidth` bits. A negative one is taken as two's complement. */
export function parseValue(written: Written, bitwidth: number, what: string): bigint {
  const value = parseInteger(written, what);
  if (value > allOnes(bitwidth) || value < -(1n << BigInt(bitwidth - 1))) {
    throw invalid(`${written} is too wide for ${what}, which has ${bitwidth} bits; the most is ${allOnes(bitwidth)}`);
  }
  if (bitwidth === 32 || bitwidth === 128) refuseOtherFamily(written, bitwidth, what);
  return BigInt.asUintN(bitwidth, value);
}

/** Reads a value in any of its forms, whatever its size and sign. */
export function parseInteger(written: Written, what: string): bigint {
  refuseLeadingZeros(written);
  const value = parseNumber(written);
  if (value === undefined) throw invalid(`${JSON.stringify(written)} is no value for ${what}; ${FORMS}`);
  return value;
}

/** 10.0.0.1 fits in an IPv6 field, and ::1 in an IPv4 one, but an entry with either would match nothing that was meant. */
function refuseOtherFamily(written: Written, bitwidth: 32 | 128, what: string): void {
  if (typeof written !== "string" || !written.includes(bitwidth === 32 ? "::" : ".")) return;
  const address = parseAddress(written.trim());
  if (!address || address.bitwidth === bitwidth) return;
  const [given, wanted] = bitwidth === 32 ? ["IPv6", "IPv4"] : ["IPv4", "IPv6"];
  throw invalid(
    `${written} is an ${given} address, and ${what} has ${bitwidth} bits; write an ${wanted} address, or use another field`,
  );
}

/** 0800 is an EtherType in hex, 010 is octal to YAML 1.1, and 001122334455 is a MAC: decimal would be a wrong guess. */
export function refuseLeadingZeros(written: Written): void {
  const [, zeros, digits] = /^\s*(0+)([1-9]\d+)\s*$/.exec(String(written)) ?? [];
  if (digits === undefined) return;
  throw invalid(`${written} could be decimal, octal or hex; write ${digits} or 0x${zeros}${digits}`);
}

function parseNumber(written: Written): bigint | undefined {
  if (typeof written === "boolean") return BigInt(written);
  if (typeof written === "number") return Number.isSafeInteger(written) ? BigInt(written) : undefined;
  const text = written.trim();
  if (/^(-?\d+|0x[0-9a-f]+|0b[01]+)$/i.test(text)) return BigInt(text);
  return parseMac(text) ?? parseAddress(text)?.value;
}

export function parseMac(text: string): bigint | undefined {
  if (!/^[0-9a-f]{1,2}([:-][0-9a-f]{1,2}){5}$/i.test(text)) return undefined;
  return fromBytes(Uint8Array.from(text.split(/[:-]/), (byte) => Number.parseInt(byte, 16)));
}

export function parseAddress(text: string): { value: bigint; bitwidth: 32 | 128 } | undefined {
  if (!ipaddr.IPv4.isValidFourPartDecimal(text) && !ipaddr.IPv6.isValid(text)) return undefined;
  const address = ipaddr.parse(text);
  return { value: fromBytes(Uint8Array.from(address.toByteArray())), bitwidth: address.kind() === "ipv4" ? 32 : 128 };
}

export function prefixMask(length: number, bitwidth: number): bigint {
  return allOnes(bitwidth) ^ allOnes(bitwidth - length);
}

/** Writes a value as a user would: P4Info has no types, so addresses are told by width and name. */
export function formatValue(value: bigint, { name, bitwidth }: { name: string; bitwidth: number }): string {
  const bytes = Array.from({ length: bitwidth / 8 }, (_, at) =>
    Number((value >> BigInt(bitwidth - 8 * at - 8)) & 0xffn),
  );
  if (/addr|ip|mac|src|dst|nw|dl/i.test(name)) {
    if (bitwidth === 32 || bitwidth === 128) return ipaddr.fromByteArray(bytes).toString();
    if (bitwidth === 48) return bytes.map((byte) => byte.toString(16).padStart(2, "0")).join(":");
  }
  return bitwidth > 32 ? `0x${value.toString(16)}` : value.toString();
}
