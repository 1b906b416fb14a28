import { define, inside, lookUp, must } from "./names.ts";
import type { ActionProfile, Branch, Control, ResolvedAction, ResolvedTable } from "./program.ts";
import { resolveCalculation } from "./resolve-calculation.ts";
import { expect, resolveExpression } from "./resolve-expression.ts";
import { resolveTable } from "./resolve-table.ts";
import type { Pipeline } from "./schema.ts";
import { noteRisk, type Scope } from "./scope.ts";

type Node = ResolvedTable | Branch;

export function resolveControl(
  scope: Scope,
  pipeline: Pipeline,
  actionsById: ReadonlyMap<number, ResolvedAction>,
): Control & { profiles: ActionProfile[] } {
  const profiles = define("action profile", pipeline.action_profiles, ({ name, selector }): ActionProfile => {
    if (!selector) return { name };
    const onlyFields = selector.input.every(({ type }) => type === "field");
    must(onlyFields, "a selector can only hash fields");
    return { name, selector: resolveCalculation(scope, selector.algo, selector.input) };
  });
  const tables = define("table", pipeline.tables, (table) => resolveTable(scope, table, actionsById, profiles));
  const branches = define("conditional", pipeline.conditionals, (conditional): Branch => {
    const { name, expression, true_next: ifTrue, false_next: ifFalse } = conditional;
    must(ifTrue !== undefined || ifFalse !== undefined, "it has neither true_next nor false_next");
    const test = expect("boolean", resolveExpression({ ...scope, place: `conditional ${name}` }, expression));
    return { kind: "branch", name, test, ifTrue: ifTrue ?? null, ifFalse: ifFalse ?? null };
  });
  for (const profile of profiles.all) noteSharedProfile(scope, profile, tables.all);

  const nodes = [...tables.all, ...branches.all];
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const find = (name: string | null): Node[] =>
    name === null ? [] : [lookUp(`table or conditional in ${pipeline.name} named`, byName, name)];
  find(pipeline.init_table);
  requireNoCycle(new Map(nodes.map((node) => [node, inside(node.name, () => successors(node).flatMap(find))])));
  return { first: pipeline.init_table, nodes, profiles: profiles.all };
}

function successors(node: Node): (string | null)[] {
  if (node.kind === "branch") return [node.ifTrue, node.ifFalse];
  const afterActions = [...node.actions.values()].map(({ next }) => next);
  return [...afterActions, node.otherwise, node.branch?.hit ?? null, node.branch?.miss ?? null];
}

/** Peels off the nodes that nothing leads to. Whatever is left is on or behind a cycle. */
function requireNoCycle(graph: Map<Node, Node[]>): void {
  const arrivals = new Map([...graph.keys()].map((node) => [node, 0]));
  for (const targets of graph.values()) for (const next of targets) arrivals.set(next, (arrivals.get(next) ?? 0) + 1);
  const peeled = [...graph.keys()].filter((node) => arrivals.get(node) === 0);
  for (const node of peeled) {
    for (const next of graph.get(node) ?? []) {
      arrivals.set(next, (arrivals.get(next) ?? 0) - 1);
      if (arrivals.get(next) === 0) peeled.push(next);
    }
  }
  const stuck = [...arrivals].find(([, count]) => count > 0);
  must(!stuck, `the control flow has a cycle, on the way to ${stuck?.[0].name}`);
}

/** A member holds one table's copy of an action, and BMv2 aborts when another table has no successor for that copy. */
function noteSharedProfile(scope: Scope, profile: ActionProfile, tables: ResolvedTable[]): void {
  const users = tables.filter((table) => table.profile === profile);
  const actions = users.flatMap((table) => [...table.actions.values()].map(({ action }) => action));
  const lacking = users.find(
    (table) => !table.branch && actions.some((action) => table.actions.get(action.name)?.action !== action),
  );
  if (lacking) noteRisk({ ...scope, place: `table ${lacking.name}` }, `shares ${profile.name} but not all its actions`);
}
