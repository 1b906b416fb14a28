import { type Loss, lossCell } from "../../p4/fabric/constants.ts";
import type { Bmv2Json, FieldRef, Operand, Pipeline } from "../json/schema.ts";
import { addBranch, redirect, type Successor } from "./control-flow.ts";
import { type FabricFields, Next, REQUESTS } from "./fabric-fields.ts";
import { constant, equal, field, named, nodesOf, operation } from "./syntax.ts";

/** Up to this many residents are tested one by one, and more by halves. */
const MAX_CHAIN = 3;

/** The place in one of the fabric's pipelines where the running resident's own goes. */
export interface Hook {
  pipeline: Pipeline;
  /** Where the fabric goes on, after a resident that mentions only these of its fields. */
  after(used: ReadonlySet<string>): Successor;
  /** Leads packets to the first node of each slot. The slots must ascend. */
  close(starts: readonly Start[]): void;
}

export type Start = readonly [slot: number, first: Successor];

export function openHook(pipeline: Pipeline, fields: FabricFields): Hook {
  const placeholder = pipeline.tables.find(({ name }) => name.endsWith(`.resident_${pipeline.name}`));
  if (!placeholder) throw new Error(`the compiled fabric has no hook in ${pipeline.name}`);
  pipeline.tables = pipeline.tables.filter((table) => table !== placeholder);

  const skip = (next: Successor, used: ReadonlySet<string>): Successor => {
    const conditional = pipeline.conditionals.find(({ name }) => name === next);
    const [first] = nodesOf([conditional?.expression]).flatMap((node): FieldRef[] =>
      "type" in node && node.type === "field" ? [node.value] : [],
    );
    const request = REQUESTS.find((each) => fields[each][1] === first?.[1]);
    return request && !used.has(request) ? skip(conditional?.false_next ?? null, used) : next;
  };
  const after = (used: ReadonlySet<string>): Successor => skip(placeholder.base_default_next ?? null, used);
  const otherwise = after(new Set());

  const dispatch = (starts: readonly Start[]): Successor => {
    const half = starts.length > MAX_CHAIN ? starts.length >> 1 : 0;
    const pivot = starts[half];
    if (!pivot) return otherwise;
    const [slot, first] = pivot;
    const name = `${pipeline.name} ${half > 0 ? "below" : "of"} slot ${slot}`;
    if (half === 0) return addBranch(pipeline, name, equal(fields.running, slot), first, dispatch(starts.slice(1)));
    const isBelow = operation(field(fields.running), "<", constant(slot));
    return addBranch(pipeline, name, isBelow, dispatch(starts.slice(0, half)), dispatch(starts.slice(half)));
  };

  return {
    pipeline,
    after,
    close(starts) {
      const root = dispatch(starts.filter(([, first]) => first !== otherwise));
      redirect(pipeline, (next) => (next === placeholder.name ? root : next));
    },
  };
}

/** Leads the packets that the fabric's egress is about to count and drop to what `divert` makes of the node that would. */
export function interceptDiscards(
  linked: Bmv2Json,
  fields: FabricFields,
  divert: (lose: Successor) => Successor,
): void {
  const isDiscard = named(linked.pipelines, "egress").conditionals.find(({ expression }) => {
    const [, test, left, right] = nodesOf([expression]);
    const compares = test && "op" in test && test.op === "==" && left && "type" in left && right && "type" in right;
    return compares && `${left.value}` === `${fields.next}` && Number(right.value) === Next.DISCARD;
  });
  if (!isDiscard) throw new Error("the compiled fabric does not discard in egress");
  isDiscard.true_next = divert(isDiscard.true_next ?? null);
}

/** In a fabric pass, the cell of `tally` for a loss of the slot that sent the packet. */
export const cellOfSource = ({ from_slot }: FabricFields, loss: Loss): Operand =>
  operation(operation(field(from_slot), "*", constant(lossCell(1, "noRule"))), "+", constant(lossCell(0, loss)));
