import type { Bmv2Json, ParserOp, Primitive } from "../json/schema.ts";
import { replacePrimitives, startWith } from "./control-flow.ts";
import { allFieldRefs, allPrimitives, constant, field, named, parseStates } from "./syntax.ts";

/**
 * BMv2 aborts when it copies the varbit of an invalid header, if an earlier packet left an odd value
 * there. This prevents that, in place, and changes only what P4 leaves undefined.
 */
export function guardVarbitCopies(program: Bmv2Json): void {
  if (!copiesVarbits(program)) return;
  startWith(program, "zero varbits", varbitZeroing(program));
  if (replicates(program)) skipInvalidSources(program);
}

export function copiesVarbits(program: Bmv2Json): boolean {
  const varbits = new Set(
    program.header_types.flatMap(({ fields }) => fields.filter(([, bits]) => bits === "*").map(([name]) => name)),
  );
  const setsVarbit = (op: ParserOp): boolean =>
    op.op === "set" && op.parameters[0]?.type === "field" && varbits.has(op.parameters[0].value[1]);
  return (
    allPrimitives(program).some(({ op }) => op === "assign_VL") ||
    parseStates(program).some((state) => state.parser_ops.some(setsVarbit))
  );
}

/** Only making a header valid can zero its varbit. */
export function varbitZeroing(program: Bmv2Json): ParserOp[] {
  return program.headers
    .filter(({ metadata, header_type }) => !metadata && named(program.header_types, header_type).max_length)
    .flatMap(({ name }) =>
      ["add_header", "remove_header"].map(
        (op): ParserOp => ({ op: "primitive", parameters: [{ op, parameters: [{ type: "header", value: name }] }] }),
      ),
    );
}

function replicates(program: Bmv2Json): boolean {
  return (
    allFieldRefs(program).some(([, name]) => name === "mcast_grp") ||
    allPrimitives(program).some(({ op }) => op.startsWith("clone_"))
  );
}

/** Replicas and clones reach egress without being parsed, so their invalid headers have not been zeroed. */
function skipInvalidSources(program: Bmv2Json): void {
  const inEgress = new Set(named(program.pipelines, "egress").tables.flatMap(({ action_ids }) => action_ids));
  for (const action of program.actions.filter(({ id }) => inEgress.has(id))) {
    replacePrimitives(action, (primitive, at): Primitive[] => {
      const [, source] = primitive.op === "assign_VL" ? primitive.parameters : [];
      if (source?.type !== "field" || named(program.headers, source.value[0]).metadata) return [primitive];
      return [{ op: "_jump_if_zero", parameters: [field([source.value[0], "$valid$"]), constant(at + 1)] }, primitive];
    });
  }
}
