import { z } from "zod";
import { invalid } from "../base/fleet-error.ts";
import { refuseLeadingZeros } from "../p4/entries/value.ts";
import { checked } from "./checked.ts";

/* Amounts are stored as users wrote them, and read with these. */

export type Amount = string | number;
const amount = z.union([z.string(), z.number()]);

function split(written: Amount): [value: number, unit: string] {
  const [, digits, unit = ""] =
    /^\s*\+?((?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)\s*(\S*)\s*$/.exec(String(written)) ?? [];
  return [Number(digits), unit];
}

const SUFFIXES = new Map([
  ["n", 1e-9],
  ["u", 1e-6],
  ["m", 1e-3],
  ["", 1],
  ["K", 1e3],
  ...[..."kMGTPE"].map((letter, at): [string, number] => [letter, 1000 ** (at + 1)]),
  ...[..."KMGTPE"].map((letter, at): [string, number] => [`${letter}i`, 1024 ** (at + 1)]),
]);

/** Reads a Kubernetes quantity, such as 500m, 4Gi or 1E3. As in a request there, it cannot be negative. */
export function parseQuantity(written: Amount): number {
  const [value, unit] = split(written);
  const quantity = value * (SUFFIXES.get(unit) ?? SUFFIXES.get(unit.replace(/(?<=[kKMGTPEi])B$/, "")) ?? Number.NaN);
  if (Number.isFinite(quantity)) return quantity;
  if (/^\s*-[\d.]/.test(String(written))) throw invalid(`${written} is negative; write a quantity of 0 or more`);
  throw invalid(`${JSON.stringify(written)} is not a quantity; write one like 2, 500m or 4Gi`);
}

const PREFIXES_IN_MBPS: Record<string, number> = { "": 1e-6, k: 1e-3, m: 1, g: 1e3, t: 1e6 };

/** Reads a bandwidth, in Mbps. A bare number is in Mbps already, as in Mininet. */
export function parseBandwidth(written: Amount): number {
  const [value, unit] = split(written);
  // A capital B would be bytes, and taking it for bits would be wrong by a factor of eight.
  const prefix = unit === "" ? "m" : /^([kKmMgGtT]?)(?:b(?:its?)?(?:ps|\/s)?)?$/.exec(unit)?.[1];
  const mbps = value * (PREFIXES_IN_MBPS[prefix?.toLowerCase() ?? "unknown"] ?? Number.NaN);
  if (mbps > 0 && Number.isFinite(mbps)) return mbps;
  throw invalid(`${JSON.stringify(written)} is not a bandwidth; write one above zero in bits, like 100Mbps or 1Gbps`);
}

/** Reads a number of packets a second, such as 500 or 20k. */
export function parsePacketRate(written: Amount): number {
  const [value, unit] = split(written);
  const rate = value * (/^[kKMG]?$/.test(unit) ? (SUFFIXES.get(unit) ?? 1) : Number.NaN);
  if (rate > 0 && Number.isFinite(rate)) return rate;
  throw invalid(`${JSON.stringify(written)} is not a rate of packets; write one above zero, like 500 or 20k`);
}

const UNITS_IN_MS = new Map(
  Object.entries({ ns: 1e-6, us: 1e-3, µs: 1e-3, μs: 1e-3, ms: 1, s: 1e3, m: 6e4, min: 6e4, h: 3.6e6, d: 8.64e7 }),
);

/** Reads a span of time, such as 20ms or 1h30m, in ms. A bare number is in `bareUnit`. */
export function parseDuration(written: Amount, bareUnit: "ms" | "s"): number {
  const parts = String(written)
    .split(/(?<=[a-df-z])\s*(?=\.?\d)/)
    .map(split);
  const ms = parts.reduce((sum, [value, unit]) => sum + value * (UNITS_IN_MS.get(unit || bareUnit) ?? Number.NaN), 0);
  if (ms <= 100 * 365 * 8.64e7) return ms;
  throw invalid(`${JSON.stringify(written)} is not a duration; write one like 20ms, 30s or 1h30m`);
}

export const parseLatency = (written: Amount): number => parseDuration(written, "ms");

export const quantity = checked(amount, parseQuantity);
export const bandwidth = checked(amount, parseBandwidth);
export const packetRate = checked(amount, parsePacketRate);
export const latency = checked(amount, parseLatency);
/** A duration whose bare form is in seconds. */
export const seconds = checked(amount, (written) => parseDuration(written, "s"));

/** A whole number, which may come as text: the paper's FlowRules quote theirs. */
export function wholeNumber(most: number): z.ZodType<number> {
  return checked(amount, (written) => parseWhole(written, most)).transform((written) => parseWhole(written, most));
}

export function parseWhole(written: Amount, most: number): number {
  refuseLeadingZeros(written);
  if (/^\s*(\d+|0x[0-9a-f]+)\s*$/i.test(String(written)) && Number(written) <= most) return Number(written);
  throw invalid(`${JSON.stringify(written)} does not fit here; write a whole number from 0 to ${most}`);
}

/** Amounts by `allocatable` key. */
export type Amounts = ReadonlyMap<string, number>;

/** Lets ten requests of 100m fill one cpu, though their sum in floating point may be a little more. */
export const ROUNDING = 1e-9;
