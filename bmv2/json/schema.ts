import { z } from "zod";

/*
 * The shape of the JSON that p4c writes for BMv2's simple_switch. Parsing drops every key that is
 * not named here, such as source locations, so a switch only ever gets what the validator has seen.
 */

const name = z.string().min(1);
const id = z.int().min(0).max(0x7fffffff);
const count = z.int().min(0).max(0x7fffffff);
/** Old compilers leave out the 0x here and there, and BMv2 does not need it. */
const hex = z
  .string()
  .regex(/^-?(0x)?[0-9a-fA-F]+$/)
  .overwrite((text) => (text.includes("x") ? text : text.replace(/^-?/, "$&0x")));
const named = { name, id };
const list = <T extends z.ZodType>(item: T) => z.array(item).default([]);

/** A header instance and one of its fields. `$valid$` is the header's validity bit. */
const fieldRef = z.tuple([name, name]);
export type FieldRef = z.infer<typeof fieldRef>;

/** An operator and its operands. Unary ones have no `left`; only `?` has a `cond`. */
export interface Operation {
  op: string;
  left?: Operand | null | undefined;
  /** A number is the position of a field or union member, for the `access_*` operators. */
  right: Operand | number;
  cond?: Operand | undefined;
}

const NAMED_OPERANDS = [
  "header",
  "header_stack",
  "header_union",
  "header_union_stack",
  "calculation",
  "counter_array",
  "meter_array",
  "register_array",
  "extern",
  // What a parser extracts into: a header, or the next element of a stack.
  "regular",
  "stack",
] as const;

/** An argument of a primitive, a parser operation or an operator. */
export type Operand =
  | { type: "field" | "stack_field" | "union_stack"; value: FieldRef }
  | { type: "union_stack_field"; value: [string, string, string] }
  | { type: (typeof NAMED_OPERANDS)[number]; value: string }
  | { type: "hexstr"; value: string; bitwidth?: number | undefined }
  | { type: "string"; value: string }
  | { type: "bool"; value: boolean }
  | { type: "runtime_data" | "local"; value: number }
  | { type: "lookahead"; value: [offsetBits: number, widthBits: number] }
  | { type: "payload"; value?: null | undefined }
  | { type: "parameters_vector"; value: Operand[] }
  // As an argument, an expression is wrapped once more than it is inside another expression.
  | { type: "expression"; value: Operand | Operation };

const operand: z.ZodType<Operand> = z.lazy(() =>
  z.discriminatedUnion("type", [
    z.object({ type: z.enum(["field", "stack_field", "union_stack"]), value: fieldRef }),
    z.object({ type: z.literal("union_stack_field"), value: z.tuple([name, name, name]) }),
    z.object({ type: z.enum(NAMED_OPERANDS), value: name }),
    z.object({ type: z.literal("hexstr"), value: hex, bitwidth: count.optional() }),
    z.object({ type: z.literal("string"), value: z.string() }),
    z.object({ type: z.literal("bool"), value: z.boolean() }),
    z.object({ type: z.enum(["runtime_data", "local"]), value: count }),
    z.object({ type: z.literal("lookahead"), value: z.tuple([count, count]) }),
    z.object({ type: z.literal("payload"), value: z.null().optional() }),
    z.object({ type: z.literal("parameters_vector"), value: z.array(operand) }),
    z.object({ type: z.literal("expression"), value: z.union([operand, operation]) }),
  ]),
);

const operation: z.ZodType<Operation> = z.object({
  op: name,
  left: operand.nullish(),
  right: z.union([operand, count]),
  cond: operand.optional(),
});

const primitive = z.object({ op: name, parameters: list(operand) });

const parserOp = z.discriminatedUnion("op", [
  z.object({ op: z.enum(["extract", "extract_VL", "set", "verify", "advance"]), parameters: z.array(operand) }),
  z.object({ op: z.literal("primitive"), parameters: z.tuple([primitive]) }),
]);

const transition = z.object({
  /** Old compilers leave it out, and write `"value": "default"`. */
  type: z.enum(["hexstr", "default", "parse_vset"]).optional(),
  value: z.string().nullish(),
  mask: hex.nullish(),
  next_state: name.nullable(),
});

const parseState = z.object({
  ...named,
  parser_ops: list(parserOp),
  transition_key: list(operand),
  transitions: list(transition),
});

const headerType = z.object({
  ...named,
  /** Name, width (`*` for a varbit), signed, saturating. */
  fields: z.array(
    z.tuple([name, z.union([count, z.literal("*")]), z.coerce.boolean().optional(), z.coerce.boolean().optional()]),
  ),
  /** The most bytes in a header that has a varbit. Old compilers write null for any other. */
  max_length: z.preprocess((bytes) => bytes ?? undefined, count.optional()).optional(),
});

const action = z.object({
  ...named,
  runtime_data: list(z.object({ name, bitwidth: count })),
  primitives: list(primitive),
});

const entryKey = z.discriminatedUnion("match_type", [
  z.object({ match_type: z.literal("exact"), key: hex }),
  z.object({ match_type: z.literal("lpm"), key: hex, prefix_length: count }),
  z.object({ match_type: z.literal("ternary"), key: hex, mask: hex }),
  z.object({ match_type: z.literal("range"), start: hex, end: hex }),
]);

const matchType = z.enum(["exact", "lpm", "ternary", "range"]);
const actionCall = { action_id: id, action_data: list(hex) };

const keyField = z.object({
  match_type: matchType,
  name: z.string().optional(),
  target: fieldRef,
  mask: hex.nullish(),
});

/** Old compilers have a match type for a header's validity, which BMv2 makes an exact match on that bit. */
const validityKey = z
  .object({ match_type: z.literal("valid"), name: z.string().optional(), target: name })
  .transform((key): z.infer<typeof keyField> => ({ ...key, match_type: "exact", target: [key.target, "$valid$"] }));

const table = z.object({
  ...named,
  key: list(z.union([keyField, validityKey])),
  match_type: matchType,
  type: z.enum(["simple", "indirect", "indirect_ws"]),
  action_profile: name.optional(),
  max_size: count,
  with_counters: z.boolean().default(false),
  support_timeout: z.boolean().default(false),
  direct_meters: name.nullish(),
  /** Old compilers leave these out, and parseBmv2Json fills them in. */
  action_ids: list(id),
  actions: z.array(name),
  base_default_next: name.nullish(),
  /** By action name, or by `__HIT__` and `__MISS__`. Null ends the pipeline. */
  next_tables: z.record(z.string(), name.nullable()),
  default_entry: z
    .object({ ...actionCall, action_const: z.boolean().optional(), action_entry_const: z.boolean().optional() })
    .optional(),
  /** The program's own entries. The lowest priority wins. */
  entries: z
    .array(z.object({ match_key: z.array(entryKey), action_entry: z.object(actionCall), priority: count.optional() }))
    .optional(),
});

const conditional = z.object({
  ...named,
  expression: operand,
  true_next: name.nullish(),
  false_next: name.nullish(),
});

const actionProfile = z.object({
  ...named,
  max_size: count,
  selector: z.object({ algo: name, input: z.array(operand) }).optional(),
});

const pipeline = z.object({
  ...named,
  init_table: name.nullable(),
  tables: list(table),
  action_profiles: list(actionProfile),
  conditionals: list(conditional),
});

const checksum = z.object({
  ...named,
  target: fieldRef,
  type: z.literal("generic"),
  calculation: name,
  verify: z.boolean().default(true),
  update: z.boolean().default(true),
  if_cond: operand.nullish(),
});

const meterArray = z.object({
  ...named,
  is_direct: z.boolean().default(false),
  size: count,
  rate_count: count,
  type: z.enum(["packets", "bytes"]),
  binding: name.optional(),
  result_target: fieldRef.optional(),
});

const counterArray = z.object({
  ...named,
  is_direct: z.boolean().default(false),
  size: count.optional(),
  binding: name.optional(),
});

export const bmv2Json = z.object({
  __meta__: z.object({ version: z.tuple([count, count]).optional() }).optional(),
  header_types: z.array(headerType),
  headers: z.array(z.object({ ...named, header_type: name, metadata: z.boolean() })),
  header_stacks: list(z.object({ ...named, header_type: name, size: count, header_ids: z.array(id) })),
  header_union_types: list(z.object({ ...named, headers: z.array(z.tuple([name, name])) })),
  header_unions: list(z.object({ ...named, union_type: name, header_ids: z.array(id) })),
  header_union_stacks: list(z.object({ ...named, union_type: name, size: count, header_union_ids: z.array(id) })),
  field_lists: list(z.object({ ...named, elements: z.array(operand) })),
  learn_lists: list(z.object({ ...named, elements: z.array(operand) })),
  errors: list(z.tuple([name, count])),
  parse_vsets: list(z.object({ ...named, compressed_bitwidth: count })),
  parsers: z.array(z.object({ ...named, init_state: name, parse_states: z.array(parseState) })),
  deparsers: z.array(z.object({ ...named, order: z.array(name), primitives: list(primitive) })),
  meter_arrays: list(meterArray),
  counter_arrays: list(counterArray),
  register_arrays: list(z.object({ ...named, size: count, bitwidth: count })),
  calculations: list(z.object({ ...named, algo: name, input: z.array(operand) })),
  actions: list(action),
  pipelines: z.array(pipeline),
  checksums: list(checksum),
  extern_instances: list(z.object({ ...named, type: name })),
  field_aliases: list(z.tuple([name, fieldRef])),
});

export type Bmv2Json = z.infer<typeof bmv2Json>;
export type Action = z.infer<typeof action>;
export type HeaderType = z.infer<typeof headerType>;
export type ParserOp = z.infer<typeof parserOp>;
export type ParseState = z.infer<typeof parseState>;
export type Pipeline = z.infer<typeof pipeline>;
export type Primitive = z.infer<typeof primitive>;
export type Table = z.infer<typeof table>;
