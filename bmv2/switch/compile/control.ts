import type { Branch, Control, ResolvedTable, TableKey } from "../../json/program.ts";
import { unsigned } from "../../json/values.ts";
import { isNarrow, isWideField } from "../datapath/fields.ts";
import { type Call, type Entry, wordsIn } from "../datapath/match-table.ts";
import { bigintCode, colourCode, fieldCode, numberCode, testCode } from "./expression.ts";
import { actionCode } from "./statement.ts";
import { faultCode, type Unit } from "./unit.ts";

type NodeCode = (name: string | null) => string;

/** A function that takes a packet through ingress or egress. Each node's function returns the next one. */
export function controlCode(unit: Unit, control: Control): string {
  const nodes = new Map(control.nodes.map((node) => [node.name, node]));
  const nodeCode: NodeCode = (name) => {
    const node = name === null ? undefined : nodes.get(name);
    if (!node) return "null";
    return unit.declare("node", node, () =>
      node.kind === "table" ? defineTable(unit, node, nodeCode) : defineBranch(unit, node, nodeCode),
    );
  };
  return `(packet) => {
    for (let node = ${nodeCode(control.first)}; node !== null && !packet.exited; ) node = node(packet);
  }`;
}

function defineBranch(unit: Unit, { test, ifTrue, ifFalse }: Branch, nodeCode: NodeCode): string {
  return `(packet) { return ${testCode(unit, test)} ? ${nodeCode(ifTrue)} : ${nodeCode(ifFalse)}; }`;
}

function defineTable(unit: Unit, table: ResolvedTable, nodeCode: NodeCode): string {
  const { branch, keys } = table;
  const { trace } = unit.surroundings;
  const report = (entry?: Entry, call?: Call): void => trace?.({ kind: "table", table, entry, call });
  const live = unit.bind(unit.state.table(table));
  const after = (next: string | null): string =>
    branch ? `entry === undefined ? ${nodeCode(branch.miss)} : ${nodeCode(branch.hit)}` : nodeCode(next);
  const cases = [...table.actions.values()].map(
    ({ action, next }) => `case ${action.id}: ${actionCode(unit, action)}(packet, call.values); return ${after(next)};`,
  );
  return `(packet) {
    ${keyCode(unit, table)}
    const entry = ${keys.length > 0 ? `${live}.lookup()` : "undefined"};
    let call = ${live}.defaultCall;
    if (entry !== undefined) { ${hitCode(unit, table)} }
    ${trace ? `${unit.bind(report)}(entry, call);` : ""}
    if (call === undefined) return ${after(table.otherwise)};
    switch (call.action.id) {
      ${cases.join("\n")}
      default: ${faultCode(unit, `table ${table.name} chose a member whose action is another table's`)};
    }
  }`;
}

function keyCode(unit: Unit, table: ResolvedTable): string {
  const words = unit.bind(unit.state.table(table).key);
  let at = 0;
  return table.keys
    .map((key) => {
      const { value, parts } = splitKey(unit, key);
      return `{ const key = ${value}; ${parts.map((part) => `${words}[${at++}] = ${part};`).join(" ")} }`;
    })
    .join("\n");
}

/** A key's value, and each of its words in terms of that value. Storing a word drops its high bits. */
function splitKey(unit: Unit, key: TableKey): { value: string; parts: string[] } {
  const shifts = Array.from({ length: wordsIn(key) }, (_, word) => 32 * (wordsIn(key) - 1 - word));
  if (isNarrow(unsigned(key.width))) {
    return { value: numberCode(unit, key.value), parts: shifts.map((shift) => `key / ${2 ** shift}`) };
  }
  const parts = shifts.map((shift) => `Number(BigInt.asIntN(32, key >> ${shift}n))`);
  return { value: bigintCode(unit, key.value), parts };
}

function hitCode(unit: Unit, { counted, ageing, meter, profile }: ResolvedTable): string {
  const steps = counted ? ["entry.packets++; entry.bytes += packet.chargedBytes;"] : [];
  if (ageing) steps.push(`entry.hitAtUs = ${unit.bind(unit.surroundings)}.nowUs();`);
  const selector = profile?.selector;
  if (!selector) steps.push("call = entry.calls[0];");
  else {
    const size = "(entry.calls.length || 1)";
    const index = isNarrow(selector)
      ? `${numberCode(unit, selector)} % ${size}`
      : `Number(${bigintCode(unit, selector)} % BigInt${size})`;
    steps.push(`call = entry.calls[${index}];`);
  }
  if (meter?.target) {
    const { type } = meter.target;
    const colour = `${colourCode(unit, meter, "entry.meter")} & ${2 ** Math.min(type.width, 2) - 1}`;
    steps.push(`${fieldCode(unit, meter.target)} = ${isWideField(type) ? `BigInt(${colour})` : colour};`);
  }
  return steps.join("\n");
}
