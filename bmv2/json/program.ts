/*
 * A BMv2 program with every name resolved and every operand typed. One that exists has passed the
 * validator, so whatever runs it has nothing left to check.
 */

export interface Range {
  min: bigint;
  max: bigint;
}

export interface FieldType {
  name: string;
  /** For a varbit, the most bits that it holds. */
  width: number;
  signed: boolean;
  saturating: boolean;
  varbit: boolean;
}

export interface HeaderShape {
  name: string;
  fields: FieldType[];
  /** The size without the varbit. */
  fixedBytes: number;
  /** The size limit of a header that has a varbit. */
  maxBytes?: number;
}

export interface Header {
  name: string;
  id: number;
  shape: HeaderShape;
  /** Metadata counts as valid, and is zeroed for each packet. */
  metadata: boolean;
}

/** Headers of which at most one is valid. */
export type Union = readonly Header[];

/** Each element is a union, or a single header. */
export interface Stack {
  name: string;
  id: number;
  ofUnions: boolean;
  elements: (readonly Header[])[];
}

export type HeaderPlace =
  | { kind: "header"; shape: HeaderShape; header: Header }
  | { kind: "element"; shape: HeaderShape; stack: Stack; member: number; index: Value | "last" | "next" };

export interface FieldPlace {
  header: HeaderPlace;
  position: number;
  type: FieldType;
}

export type Arithmetic = "+" | "-" | "*" | "/" | "%" | "<<" | ">>" | "&" | "|" | "^";
export type Comparison = "==" | "!=" | "<" | "<=" | ">" | ">=";

/** An integer of unbounded width, with bounds that hold for every packet. */
export type Value = Range &
  (
    | { kind: "constant" }
    | { kind: "field"; field: FieldPlace }
    | { kind: "parameter"; position: number }
    | { kind: "arithmetic"; op: Arithmetic; left: Value; right: Value }
    | { kind: "clamp"; value: Value }
    | { kind: "choice"; test: Test; ifTrue: Value; ifFalse: Value }
    | { kind: "validBit"; header: Header }
    | { kind: "stackSize"; stack: Stack }
    | { kind: "lookahead"; offset: number; width: number }
    | { kind: "hash"; calculation: Calculation }
    | { kind: "random"; low: Value; high: Value }
    | { kind: "register"; register: Register; index: Value }
    | { kind: "meter"; meter: MeterArray; index: Value }
    | { kind: "dropPort" }
  );

export type Test =
  | { kind: "literal"; value: boolean }
  | { kind: "compare"; op: Comparison; left: Value; right: Value }
  | { kind: "logic"; op: "and" | "or" | "same"; left: Test; right: Test }
  | { kind: "not"; test: Test }
  | { kind: "valid"; header: HeaderPlace }
  | { kind: "equalHeaders"; left: HeaderPlace; right: HeaderPlace };

export type Statement =
  | { kind: "assign"; target: FieldPlace; value: Value }
  | { kind: "when"; test: Test; body: Statement[] }
  | { kind: "copyVarbit"; target: FieldPlace; source: FieldPlace }
  | { kind: "addHeader" | "removeHeader"; header: HeaderPlace }
  /** Unlike `addHeader`, it neither zeroes the fields nor adds to the packet's length. */
  | { kind: "markValid"; header: HeaderPlace }
  | { kind: "copyHeader"; target: HeaderPlace; source: HeaderPlace }
  | { kind: "copyStack"; target: Stack; source: Stack }
  | { kind: "push" | "pop"; stack: Stack; count: Value }
  | { kind: "count"; counter: CounterArray; index: Value }
  | { kind: "writeRegister"; register: Register; index: Value; value: Value }
  /** Tells a trace of a cell that is about to be read or has been written. The index may be outside the register. */
  | { kind: "traceRegister"; access: "read" | "write"; register: Register; index: Value }
  | { kind: "clone"; session: Value; list: Value }
  | { kind: "resubmit" | "recirculate" | "digest"; list: Value }
  | { kind: "truncate"; bytes: Value }
  | { kind: "jump"; target: Value }
  | { kind: "log"; pieces: string[]; values: Value[] }
  | { kind: "fault"; reason: string }
  | { kind: "exit" };

export type ParserStep =
  | Statement
  | { kind: "extract"; header: HeaderPlace; varbitBits?: Value }
  | { kind: "need"; bytes: number }
  | { kind: "advance"; bits: Value }
  | { kind: "verify"; test: Test; error: Value };

export interface ParserState {
  name: string;
  steps: ParserStep[];
  /** The first case whose test holds names the next state. Null accepts. */
  cases: { test: Test; next: string | null }[];
  otherwise: string | null;
}

export type HashAlgorithm = "crc16" | "crc32" | "crcCCITT" | "csum16" | "xor16" | "xor32" | "identity";

export interface Calculation {
  algorithm: HashAlgorithm;
  /** A part of an invalid header is left out. */
  parts: ({ field: FieldPlace } | { value: Value; width: number; header?: Header })[];
  withPayload: boolean;
}

export interface Checksum {
  target: FieldPlace;
  value: Value;
  test: Test;
  verify: boolean;
  update: boolean;
}

export interface CounterArray {
  name: string;
  size: number;
}

export interface MeterArray extends CounterArray {
  unit: "packets" | "bytes";
  /** Where a direct meter puts its colour. */
  target?: FieldPlace;
}

export interface Register extends CounterArray {
  width: number;
}

export interface ResolvedAction {
  name: string;
  id: number;
  /** The range also covers the program's own arguments, which may be negative. */
  parameters: (Range & { width: number })[];
  /** The statements of each primitive, kept apart since jumps count primitives. */
  body: Statement[][];
}

export interface ActionCall {
  action: ResolvedAction;
  args: bigint[];
}

/** As in BMv2, a prefix counts from the top of the field's first byte. */
export type KeyMatch =
  | { kind: "exact"; value: bigint }
  | { kind: "lpm"; value: bigint; prefixLength: number }
  | { kind: "ternary"; value: bigint; mask: bigint }
  | { kind: "range"; low: bigint; high: bigint };

export interface TableKey {
  kind: KeyMatch["kind"];
  width: number;
  mask: bigint;
  value: Value;
}

export interface ActionProfile {
  name: string;
  selector?: Value;
}

export interface ResolvedTable {
  kind: "table";
  name: string;
  keys: TableKey[];
  /** Whether priorities decide between entries, and not prefix lengths. */
  prioritised: boolean;
  size: number;
  counted: boolean;
  ageing: boolean;
  meter?: MeterArray;
  profile?: ActionProfile;
  /** Each action with the node after it. */
  actions: Map<string, { action: ResolvedAction; next: string | null }>;
  /** When set, these nodes follow whatever the action. */
  branch?: { hit: string | null; miss: string | null };
  /** The node after a miss that has no default action. */
  otherwise: string | null;
  defaultCall?: ActionCall;
  constDefault: boolean;
  /** The program's own entries, which freeze the table. The lowest priority wins. */
  entries?: { match: KeyMatch[]; priority: number; call: ActionCall }[];
}

export interface Branch {
  kind: "branch";
  name: string;
  test: Test;
  ifTrue: string | null;
  ifFalse: string | null;
}

export interface Control {
  first: string | null;
  nodes: (ResolvedTable | Branch)[];
}

export interface LearnList {
  name: string;
  id: number;
  fields: { value: Value; width: number }[];
}

export interface Program {
  headers: Header[];
  stacks: Stack[];
  unions: Union[];
  /** The fields that the switch itself reads and writes, by simple_switch's names for them. */
  intrinsics: Map<string, FieldPlace>;
  errors: Map<string, number>;
  parser: { first: string; states: ParserState[] };
  ingress: Control;
  egress: Control;
  deparser: Header[];
  checksums: Checksum[];
  actions: ResolvedAction[];
  tables: ResolvedTable[];
  profiles: ActionProfile[];
  counters: CounterArray[];
  meters: MeterArray[];
  registers: Register[];
  fieldLists: Map<number, FieldPlace[]>;
  learnLists: LearnList[];
  /** Where some packet or entry might abort BMv2, though the program is well formed. */
  crashRisks: string[];
}
