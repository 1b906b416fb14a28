import type { HeaderPlace, ParserState, Program, Statement, Test } from "../../bmv2/json/program.ts";
import { maskOf } from "../../bmv2/json/resolve-table.ts";
import { arithmetic, compare, constant } from "../../bmv2/json/values.ts";
import { partsOf } from "../../bmv2/link/resolved-parts.ts";
import { Draft } from "./draft.ts";
import type { Random } from "./random.ts";

const MAX_STATES = 40;
const MAX_LENGTH_BITS = 320n;

/**
 * Makes frames that follow random paths through a program's parser, and then meet some of the
 * conditions and const entries of its controls. A few are cut short, to raise parser errors.
 */
export function frameMaker(program: Program, random: Random): () => Buffer {
  const states = new Map(program.parser.states.map((state) => [state.name, state]));
  const aims = aimsOf(program);
  const guards = guardsOf(program);
  // Controls often compare and index by metadata that they compute. The last assignment to a field stands for them all.
  const assignments = ([...partsOf(program.actions)] as Statement[]).filter((each) => each.kind === "assign");
  const taken = new Map<unknown, number>();
  /** The rarer of two draws, so that every transition gets its turn. */
  const choose = <T>(options: T[]): T => {
    const [first, second] = [random.pick(options), random.pick(options)];
    const chosen = (taken.get(second) ?? 0) < (taken.get(first) ?? 0) ? second : first;
    taken.set(chosen, (taken.get(chosen) ?? 0) + 1);
    return chosen;
  };

  return () => {
    const draft = new Draft(random);
    let state = states.get(program.parser.first);
    for (let visits = 0; state && visits < MAX_STATES && runSteps(draft, state, random); visits++) {
      if (state.cases.length > 0 && random.below(2 * state.cases.length + 4) > 0)
        draft.satisfy(choose(state.cases).test);
      const match = state.cases.find(({ test }) => draft.truth(test).get());
      state = states.get(match ? match.next : state.otherwise);
    }
    for (const { target, value } of assignments) {
      if (target.header.kind === "header" && target.header.header.metadata) draft.assign(target, value);
    }
    for (const guard of guards) if (random.below(20) > 0) draft.satisfy(guard);
    for (let left = random.below(4); left > 0 && aims.length > 0; left--) draft.satisfy(choose(aims));
    const parsedBytes = Math.ceil(draft.at / 8);
    return draft.frame(random.below(12) === 0 ? 1 + random.below(parsedBytes) : parsedBytes + 1 + random.below(24));
  };
}

/** False when parsing ends here. */
function runSteps(draft: Draft, { steps }: ParserState, random: Random): boolean {
  const length = (bits: Parameters<Draft["term"]>[0], most: bigint): number => {
    const fits = (value: bigint) => value >= 0n && value <= most && value % 8n === 0n;
    const value = random.below(10) === 0 ? draft.term(bits).get() : draft.search(draft.term(bits), fits);
    return fits(value) ? Number(value) : -1;
  };
  return steps.every((step) => {
    if (step.kind === "assign") draft.assign(step.target, step.value);
    if (step.kind === "verify") {
      if (random.below(10) > 0) draft.satisfy(step.test);
      return draft.truth(step.test).get() !== 0n;
    }
    if (step.kind === "advance") {
      const bits = length(step.bits, step.bits.kind === "constant" ? step.bits.min : MAX_LENGTH_BITS);
      draft.at += Math.max(bits, 0);
      return bits >= 0;
    }
    if (step.kind !== "extract") return true;
    const { maxBytes, fixedBytes } = step.header.shape;
    const bits = step.varbitBits ? length(step.varbitBits, BigInt(8 * Math.min(maxBytes - fixedBytes, 64))) : 0;
    return bits >= 0 && draft.extract(step.header, bits);
  });
}

/** That each computed stack index is in range, without which BMv2 aborts. */
function guardsOf(program: Program): Test[] {
  return ([...partsOf(program)] as HeaderPlace[]).flatMap((place) =>
    place.kind === "element" && typeof place.index === "object"
      ? [compare("<", place.index, constant(place.stack.elements.length))]
      : [],
  );
}

/** The comparisons that the controls make, with each const entry as one. */
function aimsOf({ ingress, egress, actions, tables }: Program): Test[] {
  const tests = [...partsOf([ingress, egress, actions])].filter((part) => "kind" in part && part.kind === "compare");
  const entries = tables.flatMap(({ keys, entries = [] }) =>
    entries.map(({ match }) =>
      match
        .map((each, at): Test => {
          if (each.kind === "range") return compare("==", fieldIn(keys[at].value), constant(each.high));
          const masked = arithmetic("&", fieldIn(keys[at].value), constant(maskOf(keys[at], each)));
          return compare("==", masked, constant(each.value & maskOf(keys[at], each)));
        })
        .reduce((left, right) => ({ kind: "logic", op: "and", left, right })),
    ),
  );
  return [...(tests as Test[]), ...entries];
}

/** A key is its field while the header is valid. */
const fieldIn = (key: Program["tables"][number]["keys"][number]["value"]) => (key.kind === "choice" ? key.ifTrue : key);
