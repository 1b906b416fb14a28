import { z } from "zod";

/* What users write to fill a program's tables, by name. IML's long forms stand beside our short ones. */

const value = z.union([z.string(), z.number(), z.boolean()]);

/** IML says what kind of text a value is. */
const typedFields = {
  rawHex: z.string().optional(),
  int: value.optional(),
  ipv4Address: z.string().optional(),
  ipv6Address: z.string().optional(),
  macAddress: z.string().optional(),
};
const typedValue = z.strictObject(typedFields);

const matchField = z.strictObject({
  name: z.string(),
  type: z.string().optional(),
  exact: typedValue.optional(),
  optional: typedValue.optional(),
  ternary: z.strictObject({ value: typedValue, mask: value }).optional(),
  lpm: z.strictObject({ value: typedValue, prefixLen: value }).optional(),
  range: z.strictObject({ low: typedValue, high: typedValue }).optional(),
});

const callFields = {
  name: z.string(),
  parameters: z
    .union([z.record(z.string(), value), z.array(z.strictObject({ name: z.string(), ...typedFields }))])
    .optional(),
};
const actionCall = z.union([z.string(), z.strictObject(callFields)]);

const rate = z.int().min(0);
/** Committed and peak rates, per second, and their bursts: in packets or bytes, as the meter counts. */
const rateFields = { cir: rate, cburst: rate, pir: rate.optional(), pburst: rate.optional() };

export const entryConfig = z.strictObject({
  /** A value, `value/prefix`, `value&&&mask`, `low..high`, or a pair, which the field's match kind gives a meaning. */
  match: z.record(z.string(), z.union([value, z.array(value).min(1).max(2)])).optional(),
  matchFields: z.array(matchField).optional(),
  priority: z.int().min(0).max(0x7fffffff).optional(),
  action: actionCall.optional(),
  /** For a table with an action selector: the group that it chooses from. */
  actions: z
    .array(z.strictObject({ ...callFields, weight: z.int().min(1).max(255).optional() }))
    .min(1)
    .optional(),
  meter: z.strictObject(rateFields).optional(),
});

export const MAX_REPLICAS = 256;
export const MAX_REPLICATION_ID = 32767;
const replicationId = z.int().min(1).max(MAX_REPLICATION_ID);
const port = z.int().min(0).max(0xffffffff);
const replicas = z
  .array(z.union([port, z.strictObject({ port, instance: z.int().min(0).max(65535).optional() })]))
  .max(MAX_REPLICAS);

export const entriesConfig = z.strictObject({
  tables: z
    .record(
      z.string(),
      z.strictObject({ entries: z.array(entryConfig).optional(), defaultAction: actionCall.optional() }),
    )
    .optional(),
  multicastGroups: z.array(z.strictObject({ id: replicationId, replicas })).optional(),
  cloneSessions: z.array(z.strictObject({ id: replicationId, replicas })).optional(),
  /** With no index, every cell of the meter gets these rates. */
  meters: z.array(z.strictObject({ name: z.string(), index: z.int().min(0).optional(), ...rateFields })).optional(),
  /** Written in this order when an NF starts with no state. With no index, every cell gets the value. */
  registers: z.array(z.strictObject({ name: z.string(), index: z.int().optional(), value })).optional(),
});

export type EntriesConfig = z.infer<typeof entriesConfig>;
export type EntryConfig = z.infer<typeof entryConfig>;
export type ActionCall = z.infer<typeof actionCall>;
export type MatchFieldConfig = z.infer<typeof matchField>;
export type TypedValue = z.infer<typeof typedValue>;
export type Rates = NonNullable<EntryConfig["meter"]>;
