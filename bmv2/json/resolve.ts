import { define, inside, must, requireUnique } from "./names.ts";
import type { Checksum, FieldPlace, LearnList, MeterArray, Program, ResolvedAction } from "./program.ts";
import { resolveCalculation } from "./resolve-calculation.ts";
import { resolveControl } from "./resolve-control.ts";
import { expect, resolveExpression } from "./resolve-expression.ts";
import { type Headers, resolveHeaders } from "./resolve-headers.ts";
import { resolveParser } from "./resolve-parser.ts";
import { resolvePrimitive } from "./resolve-primitive.ts";
import type { Bmv2Json, FieldRef } from "./schema.ts";
import { noteRisk, type Scope } from "./scope.ts";
import { lowBits, MAX_WIDTH, parseHex, spanning, unsigned } from "./values.ts";

/** The parser errors of core.p4, in the order in which p4c numbers them. */
export const CORE_ERRORS = [
  "NoError",
  "PacketTooShort",
  "NoMatch",
  "StackOutOfBounds",
  "HeaderTooShort",
  "ParserTimeout",
  "ParserInvalidArgument",
];

/** BMv2 allocates every cell when it loads a program, about 100 bytes each. */
const MAX_CELLS = 1 << 25;

/** Resolves and types everything in the JSON, refusing what simple_switch would fail to load or run. */
export function resolveProgram(json: Bmv2Json): Program {
  const [major, minor] = json.__meta__?.version ?? [2, 0];
  must(major === 2 && minor <= 24, `the JSON has format ${major}.${minor}, and BMv2 reads 2.0 to 2.24`);
  const [extern] = json.extern_instances;
  must(!extern, `${extern?.name} is an extern of type ${extern?.type}, which simple_switch does not have`);

  const scope = createScope(json);
  const errors = resolveErrors(json);
  const parser = resolveParser(scope, json, errors);
  const actions = resolveActions(scope, json);
  const pipelines = define("pipeline", json.pipelines, (pipeline) => resolveControl(scope, pipeline, actions));
  const [ingress, egress] = [pipelines.get("ingress"), pipelines.get("egress")];
  must(pipelines.all.length === 2, "simple_switch has no pipelines but ingress and egress");
  const nodes = [...ingress.nodes, ...egress.nodes];
  const tables = nodes.filter((node) => node.kind === "table");
  const profiles = [...ingress.profiles, ...egress.profiles];
  requireUnique("table or conditional name", nodes, (node) => node.name);
  requireUnique("action profile name", profiles, (profile) => profile.name);
  const ageing = json.pipelines.flatMap((pipeline) => pipeline.tables).filter((table) => table.support_timeout);
  requireUnique("table id", ageing, (table) => table.id);

  const [deparser] = json.deparsers;
  must(json.deparsers.length === 1 && deparser?.name === "deparser", 'simple_switch needs one deparser, "deparser"');
  must(deparser.primitives.length === 0, "a v1model deparser can only emit headers");

  const counters = scope.counters.all.filter((counter) => counter !== undefined);
  const cells = [...tables, ...counters, ...scope.meters.all].map(({ size }) => size);
  for (const { size, width } of scope.registers.all) cells.push(size * Math.ceil(width / 256));
  const total = cells.reduce((sum, size) => sum + size, 0);
  must(
    total <= MAX_CELLS,
    `tables, counters, meters and registers have ${total} cells, over the limit of ${MAX_CELLS}`,
  );

  return {
    headers: scope.headers.all.toSorted((a, b) => a.id - b.id),
    stacks: [...scope.stacks.all, ...scope.unionStacks.all],
    unions: scope.unions.all,
    intrinsics: scope.intrinsics,
    errors,
    parser,
    ingress,
    egress,
    deparser: inside("deparser", () => deparser.order.map(scope.headers.get)),
    checksums: define("checksum", json.checksums, (checksum) => resolveChecksum(scope, checksum)).all,
    actions: [...actions.values()],
    tables,
    profiles,
    counters,
    meters: scope.meters.all,
    registers: scope.registers.all,
    fieldLists: resolveFieldLists(scope, json),
    learnLists: define("learn list", json.learn_lists, (list) => resolveLearnList(scope, list)).all,
    crashRisks: [...scope.crashRisks],
  };
}

function createScope(json: Bmv2Json): Scope {
  const [headers, crashRisks] = [resolveHeaders(json), new Set<string>()];
  return {
    ...headers,
    calculations: define("calculation", json.calculations, ({ name, algo, input }) =>
      resolveCalculation({ ...headers, crashRisks, place: `calculation ${name}` }, algo, input),
    ),
    counters: define("counter", json.counter_arrays, ({ name, is_direct, size = 0 }) =>
      is_direct ? undefined : { name, size },
    ),
    meters: define("meter", json.meter_arrays, (meter): MeterArray => {
      const { name, size, type: unit, result_target } = meter;
      must(meter.rate_count === 2, "it must have two rates");
      if (!meter.is_direct) return { name, size, unit };
      must(result_target, "a direct meter needs a result_target");
      return { name, size, unit, target: fixedField(headers, result_target) };
    }),
    registers: define("register", json.register_arrays, ({ name, size, bitwidth: width }) => {
      must(width <= MAX_WIDTH, `it is wider than ${MAX_WIDTH} bits`);
      return { name, size, width };
    }),
    fieldListIds: new Set(json.field_lists.map(({ id }) => id)),
    learnListIds: new Set(json.learn_lists.map(({ id }) => id)),
    parameters: [],
    filledStacks: new Set(),
    place: "the program",
    crashRisks,
  };
}

function fixedField(headers: Headers, ref: FieldRef): FieldPlace {
  const field = headers.field(ref);
  must(!field.type.varbit, `${ref.join(".")} cannot be a varbit`);
  return field;
}

function resolveErrors(json: Bmv2Json): Map<string, number> {
  requireUnique("error name", json.errors, ([name]) => name);
  requireUnique("error number", json.errors, ([, code]) => code);
  const errors = new Map(json.errors);
  let next = json.errors.reduce((most, [, code]) => Math.max(most, code + 1), 0);
  must(next < 1 << 30, "an error number is too large");
  for (const name of CORE_ERRORS) if (!errors.has(name)) errors.set(name, next++);
  return errors;
}

function resolveActions(outer: Scope, json: Bmv2Json): Map<number, ResolvedAction> {
  requireUnique("action id", json.actions, (action) => action.id);
  const parametersById = new Map(
    json.actions.map(({ id, name, runtime_data }) => [
      id,
      runtime_data.map(({ bitwidth: width }) => {
        must(width <= MAX_WIDTH, `action ${name} has a parameter wider than ${MAX_WIDTH} bits`);
        return { width, ...unsigned(width) };
      }),
    ]),
  );
  for (const table of json.pipelines.flatMap((pipeline) => pipeline.tables)) {
    for (const call of [table.default_entry, ...(table.entries ?? []).map((entry) => entry.action_entry)]) {
      for (const [position, text] of call?.action_data.entries() ?? []) {
        const parameter = parametersById.get(call?.action_id ?? -1)?.[position];
        if (parameter) Object.assign(parameter, spanning(parameter.min, parameter.max, parseHex(text)));
      }
    }
  }
  return new Map(
    json.actions.map(({ id, name, primitives }) => {
      const parameters = parametersById.get(id) ?? [];
      const scope = { ...outer, parameters, place: `action ${name}` };
      const body = inside(scope.place, () => primitives.map((primitive) => resolvePrimitive(scope, primitive)));
      return [id, { id, name, parameters, body }];
    }),
  );
}

function resolveChecksum(outer: Scope, checksum: Bmv2Json["checksums"][number]): Checksum {
  const { target, calculation, if_cond, verify, update } = checksum;
  const scope = { ...outer, place: `checksum ${checksum.name}` };
  const field = fixedField(scope, target);
  if (verify && field.type.signed) noteRisk(scope, "is verified against a field that may be negative");
  return {
    target: field,
    value: scope.calculations.get(calculation),
    test: if_cond ? expect("boolean", resolveExpression(scope, if_cond)) : { kind: "literal", value: true },
    verify,
    update,
  };
}

function resolveFieldLists(scope: Scope, json: Bmv2Json): Map<number, FieldPlace[]> {
  requireUnique("field list id", json.field_lists, (list) => list.id);
  return new Map(
    json.field_lists.map(({ id, name, elements }) => [
      id,
      inside(`field list ${name}`, () =>
        elements.flatMap((element) => {
          if (element.type === "hexstr" && !element.value.startsWith("-")) return [];
          must(element.type === "field", "it can only hold fields");
          const value = scope.value(element.value);
          return value.kind === "field" && !value.field.type.varbit ? [value.field] : [];
        }),
      ),
    ]),
  );
}

function resolveLearnList(scope: Scope, { name, id, elements }: Bmv2Json["learn_lists"][number]): LearnList {
  const fields = elements.map((element) => {
    must(element.type === "field", "a digest can only hold fields");
    const value = scope.value(element.value);
    const width = value.kind === "field" ? fixedField(scope, element.value).type.width : 1;
    return { value: lowBits(value, width), width };
  });
  return { name, id, fields };
}
