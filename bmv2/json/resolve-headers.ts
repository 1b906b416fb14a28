import { define, inside, lookUp, must, type Names, requireUnique } from "./names.ts";
import type { FieldPlace, Header, HeaderPlace, HeaderShape, Stack, Union, Value } from "./program.ts";
import type { Bmv2Json, FieldRef, HeaderType } from "./schema.ts";
import { MAX_WIDTH, read, validBit } from "./values.ts";

const MAX_FIELDS = 1 << 18;
const VALID = "$valid$";
const SWITCH_OWNED = /^(standard|intrinsic|queueing)_metadata(\.|$)/;
const REQUIRED = ["ingress_port", "packet_length", "instance_type", "egress_spec", "egress_port"].map(
  (name) => `standard_metadata.${name}`,
);

export interface Headers {
  headers: Names<Header>;
  stacks: Names<Stack>;
  unions: Names<Union>;
  unionStacks: Names<Stack & { memberNames: string[] }>;
  intrinsics: Map<string, FieldPlace>;
  /** A field that can be written, which the validity bit cannot. */
  field(ref: FieldRef): FieldPlace;
  value(ref: FieldRef): Value;
}

export function placeOf(header: Header): HeaderPlace {
  return { kind: "header", shape: header.shape, header };
}

export function elementOf(stack: Stack, member: number, index: Value | "last" | "next"): HeaderPlace {
  const header = stack.elements[0]?.[member];
  must(header, `stack ${stack.name} has no such element`);
  return { kind: "element", shape: header.shape, stack, member, index };
}

export function fieldOf(header: HeaderPlace, nameOrPosition: string | number): FieldPlace {
  const { fields, name } = header.shape;
  const position =
    typeof nameOrPosition === "number" ? nameOrPosition : fields.findIndex((field) => field.name === nameOrPosition);
  const type = fields[position];
  const owner = header.kind === "header" ? header.header.name : name;
  if (type) return { header, position, type };
  const known = new Map(fields.map((field) => [`${owner}.${field.name}`, field]));
  return { header, position, type: lookUp("field", known, `${owner}.${nameOrPosition}`) };
}

export function resolveHeaders(json: Bmv2Json): Headers {
  const types = define("header type", json.header_types, (type) => {
    must(type.fields.filter(([, width]) => width === "*").length <= 1, "it has more than one varbit");
    return type;
  });
  // A type that no header uses may have any width.
  const shapes = new Map<string, HeaderShape>();
  const shapeNamed = (name: string): HeaderShape => {
    const shape = shapes.get(name) ?? shapeOf(types.get(name));
    shapes.set(name, shape);
    return shape;
  };
  const headers = define("header", json.headers, ({ name, id, header_type, metadata }) => ({
    name,
    id,
    metadata,
    shape: shapeNamed(header_type),
  }));
  const fieldCount = headers.all.reduce((sum, header) => sum + header.shape.fields.length, 0);
  must(fieldCount <= MAX_FIELDS, `the headers have more than ${MAX_FIELDS} fields in all`);

  const takeHeader = taker("header", headers.all, json.headers);
  const take = (id: number, typeName: string): Header => {
    const header = takeHeader(id);
    must(header.shape.name === typeName, `header ${header.name} is not of type ${typeName}`);
    must(!header.metadata, `${header.name} is metadata, not a header`);
    return header;
  };
  requireDenseIds("header stack", json.header_stacks);
  const stacks = define("header stack", json.header_stacks, ({ name, id, header_type, header_ids }) => {
    types.get(header_type);
    return { name, id, ofUnions: false, elements: header_ids.map((element) => [take(element, header_type)]) };
  });

  const unionTypes = define("union type", json.header_union_types, (type) => {
    for (const [, typeName] of type.headers) types.get(typeName);
    return type.headers;
  });
  const unions = define("union", json.header_unions, ({ union_type, header_ids }) => {
    const members = unionTypes.get(union_type);
    must(members.length === header_ids.length, `it should have ${members.length} headers`);
    return header_ids.map((id, position) => take(id, members[position]?.[1] ?? ""));
  });
  const takeUnion = taker("union", unions.all, json.header_unions);
  const unionTypeNames = new Map(json.header_unions.map((union) => [union.id, union.union_type]));
  requireDenseIds("union stack", json.header_union_stacks);
  const unionStacks = define("union stack", json.header_union_stacks, (stack) => ({
    name: stack.name,
    id: stacks.all.length + stack.id,
    ofUnions: true,
    memberNames: unionTypes.get(stack.union_type).map(([name]) => name),
    elements: stack.header_union_ids.map((id) => {
      must(unionTypeNames.get(id) === stack.union_type, `there is no union ${id} of type ${stack.union_type}`);
      return takeUnion(id);
    }),
  }));

  const field = ([header, name]: FieldRef): FieldPlace => fieldOf(placeOf(headers.get(header)), name);
  return {
    headers,
    stacks,
    unions,
    unionStacks,
    intrinsics: resolveIntrinsics(json, headers.all, field),
    field,
    value: (ref) => (ref[1] === VALID ? validBit(headers.get(ref[0])) : read(field(ref))),
  };
}

function shapeOf({ name, fields, max_length: maxBytes }: HeaderType): HeaderShape {
  requireUnique("field name", [[VALID], ...fields], ([field]) => field ?? "");
  const fixedBits = fields.reduce((sum, [, width]) => sum + (width === "*" ? 0 : width), 0);
  must(fixedBits % 8 === 0, `type ${name} has ${fixedBits} bits, which is not a whole number of bytes`);
  must(Math.max(fixedBits, 8 * (maxBytes ?? 0)) <= MAX_WIDTH, `type ${name} is wider than ${MAX_WIDTH} bits`);
  const shape: HeaderShape = { name, fields: [], fixedBytes: fixedBits / 8 };
  for (const [field, width, signed = false, saturating = false] of fields) {
    const varbit = width === "*";
    must(!signed || (!varbit && width > 1), `signed field ${field} must have a fixed width of 2 bits or more`);
    if (varbit) {
      must(maxBytes && maxBytes >= shape.fixedBytes, `type ${name} needs a max_length that covers its fixed fields`);
      shape.maxBytes = maxBytes;
    }
    shape.fields.push({ name: field, width: varbit ? 8 * (maxBytes ?? 0) : width, signed, saturating, varbit });
  }
  return shape;
}

function requireDenseIds(kind: string, items: readonly { name: string; id: number }[]): void {
  const stray = items.find(({ id }) => id >= items.length);
  must(!stray, `${kind} ${stray?.name} has id ${stray?.id}, but ${kind} ids must run from 0 without gaps`);
}

/** Finds things by id for the one stack or union that holds them. */
function taker<T>(kind: string, all: T[], sources: { name: string; id: number }[]): (id: number) => T {
  requireDenseIds(kind, sources);
  const free = new Map(sources.map(({ id }, position) => [id, all[position]]));
  return (id) => {
    const found = free.get(id);
    must(found, `${kind} id ${id} is unknown, or already belongs to a stack or union`);
    free.delete(id);
    return found;
  };
}

function resolveIntrinsics(json: Bmv2Json, headers: Header[], field: Headers["field"]): Map<string, FieldPlace> {
  const intrinsics = new Map<string, FieldPlace>();
  const realNames = new Set<string>();
  for (const header of headers) {
    const owned = SWITCH_OWNED.exec(header.name)?.[0] === header.name;
    must(!owned || header.metadata, `${header.name} must be metadata`);
    for (const { name } of header.shape.fields) {
      const fullName = `${header.name}.${name}`;
      must(!SWITCH_OWNED.test(fullName) || owned, `the name ${fullName} is reserved for the switch`);
      realNames.add(fullName);
      if (owned) intrinsics.set(fullName, field([header.name, name]));
    }
  }
  for (const [alias, target] of json.field_aliases) {
    inside(`field alias ${alias}`, () => {
      const place = field(target);
      must(!realNames.has(alias) && !alias.endsWith(VALID), "it hides a real field");
      if (!SWITCH_OWNED.test(alias)) return;
      must(SWITCH_OWNED.test(target[0]), "it must stand for a field of standard_metadata");
      intrinsics.set(alias, place);
    });
  }
  for (const name of REQUIRED) must(intrinsics.has(name), `simple_switch needs the field ${name}`);
  for (const [name, { type }] of intrinsics) must(!type.signed && !type.varbit, `${name} must be a plain bit<W>`);
  return intrinsics;
}
