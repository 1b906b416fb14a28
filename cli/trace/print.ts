import { printable } from "../../base/terminal.ts";
import { pairs } from "../print/table.ts";
import type { Step, TableStep, Trace } from "./steps.ts";

/** What happens inside an NF, and is indented under it. */
const INSIDE: readonly Step["kind"][] = [
  "table",
  "action",
  "count",
  "digest",
  "log",
  "read",
  "write",
  "change",
  "add",
  "remove",
  "leave",
  "remark",
];
const LABEL_WIDTH = 10;

export function formatTrace(packet: string, { steps, notes, verdict }: Trace): string {
  const closing = [...notes.map((note) => `Note: ${note}`), `Verdict: ${verdict}`];
  return [`Packet: ${packet}`, "", ...linesOf(steps), "", ...closing].join("\n");
}

function linesOf(steps: readonly Step[]): string[] {
  const copies = steps.filter(({ kind }) => kind === "copy");
  return steps.flatMap((step) => {
    if (step.kind === "copy") {
      const title = `  copy ${copies.indexOf(step) + 1} of ${copies.length}, by ${step.cause}`;
      return [title, ...linesOf(step.steps).map((line) => `  | ${line}`)];
    }
    const [label, text] = describe(step);
    return [`${`${INSIDE.includes(step.kind) ? "  " : ""}${label}`.padEnd(LABEL_WIDTH)} ${text}`];
  });
}

function describe(step: Exclude<Step, { kind: "copy" }>): [label: string, text: string] {
  switch (step.kind) {
    case "enter":
      return ["Endpoint", `${step.endpoint} at ${step.port}`];
    case "rule": {
      const match = pairs(step.match) && ` (${pairs(step.match)})`;
      const replica = step.replica ? `, replica ${step.replica}` : "";
      return ["FlowRule", `${step.name}${match} -> ${step.output ?? "DROP"}${replica}`];
    }
    case "cable": {
      const [link, via] = [`${step.name}, ${step.from} -> ${step.to}`, step.detour?.via.join(">")];
      return step.detour?.inUse
        ? ["Detour", `${via}, round Link ${link}`]
        : ["Link", link + (via ? `, protected by ${via}` : "")];
    }
    case "function":
      return ["NF", `${step.name} on ${step.target}, by port ${step.port}`];
    case "table":
      return ["table", describeTable(step)];
    case "action":
      return ["action", `${step.name}()`];
    case "count":
      return ["counts", `${step.counter}[${step.index}]`];
    case "digest":
      return ["digest", `${step.name}: ${pairs(step.fields)}`];
    case "log":
      return ["logs", printable(step.text)];
    case "read":
    case "write": {
      const result = "value" in step ? `= ${step.value}` : `is outside its ${step.size} cells, so nothing happens`;
      return [`${step.kind}s`, `${step.register}[${step.index}] ${result}`];
    }
    case "change":
      return ["sets", `${step.field}: ${step.from} -> ${step.to}`];
    case "add":
      return ["adds", `${step.header}: ${pairs(step.fields)}`];
    case "remove":
      return ["removes", step.header];
    case "leave":
      return ["sends", `to port ${step.port}`];
    case "remark":
      return ["also", step.text];
    case "delivered":
      return ["Delivered", `to ${step.endpoint} at ${step.port}, ${step.frame.length / 2} bytes`];
    case "controller":
      return ["Packet-in", `to the controller of ${step.name}`];
    case "dropped":
      return ["Dropped", `at ${step.at}: ${step.reason}`];
    case "untraced":
      return ["Untraced", `past ${step.at}: ${step.reason}`];
  }
}

function describeTable({ table, key, entry, action }: TableStep): string {
  const call = action ? `${action.name}(${pairs(action.parameters, ", ")})` : "no action";
  if (!entry) return `${table}${pairs(key) && ` misses ${pairs(key)}`} -> ${call}`;
  const priority = entry.priority === undefined ? "" : ` (priority ${entry.priority})`;
  return `${table} hits ${pairs(entry.match) || "*"}${priority} -> ${call}`;
}
