import { idIn } from "../../agent/fabric/numbering.ts";
import { forwardingCells, ruleCells } from "../../agent/fabric/rule-cells.ts";
import { ecmpKey, legsByBucket } from "../../agent/fabric/steering.ts";
import { FIRST_RULE_CELL, LOSSES, type Loss } from "../../p4/fabric/constants.ts";
import { conditionOf } from "../../resources/conditions.ts";
import { matchOf } from "../../resources/flow-match.ts";
import { type FlowRule, outputOf } from "../../resources/flow-rule.ts";
import type { Fabric, StandIn } from "./stand-in.ts";
import type { Step } from "./steps.ts";

/* The fabric counts each packet in the cell of the rule that it follows, or of the reason that it is lost for. */

/** The port that a packet has last come from. */
export interface Source {
  /** As a FlowRule's `ingressPort` names it. */
  readonly port: string;
  /** True for a port number that the NF does not list. */
  readonly isUnlisted?: boolean;
  /** The NF whose CPU port it is, if it is one. */
  readonly cpuPortOf?: string | undefined;
}

export const lossIn = (cell: number): Loss | undefined => (cell < FIRST_RULE_CELL ? LOSSES[cell % 8] : undefined);

/** The replica that a bucket of the fabric's leads to. */
export function replicaIn({ steering, numbering }: Fabric, group: number, bucket: number): string | undefined {
  const rule = steering.rules.find((each) => each.legs.length > 1 && idIn(numbering.spreads, ecmpKey(each)) === group);
  return rule && legsByBucket(rule.legs)[bucket]?.replica;
}

/** What a count in `cell` means: a rule, a drop, or both. */
export function fateOf(standIn: StandIn, cell: number, source: Source, replica: string | undefined): Step[] {
  const { target, legend, fabric } = standIn;
  const dropped = (reason: string): Step => ({ kind: "dropped", at: target, reason });
  const loss = lossIn(cell);
  if (loss === "toController" && source.cpuPortOf) return [{ kind: "controller", name: source.cpuPortOf }];
  if (loss) return [dropped(explainLoss(loss, source, legend.rules))];

  if (!fabric) return [];
  const { tallies } = fabric.numbering;
  for (const rule of legend.rules) {
    const { name, uid } = rule.metadata;
    const isForwarded = forwardingCells(tallies, uid).includes(cell);
    if (!isForwarded && cell !== ruleCells(tallies, uid).dropped) continue;
    const output = outputOf(rule.spec.actions);
    const fields = Object.entries(matchOf(rule.status.route?.match ?? rule.spec));
    const match = Object.fromEntries(fields.map(([field, value]) => [field, String(value)]));
    const step: Step = { kind: "rule", name, target, match, output, replica };
    if (isForwarded) return [step];
    const why = output === undefined ? "says DROP" : `cannot send to ${output}: ${whyNotReady(rule)}`;
    return [step, dropped(`FlowRule ${name} ${why}`)];
  }
  return [];
}

const whyNotReady = (rule: FlowRule): string => conditionOf(rule, "Ready")?.message ?? "that port takes no packets now";

function explainLoss(loss: Loss, { port, isUnlisted }: Source, rules: readonly FlowRule[]): string {
  switch (loss) {
    case "noRule": {
      if (isUnlisted) return `it was sent to ${port}, which is not among the NF's ports`;
      const idle = rules
        .filter(({ spec, status }) => spec.ingressPort === port && status.phase !== "Active")
        .map((rule) => `; ${rule.metadata.name} is ${rule.status.phase}: ${whyNotReady(rule)}`);
      return `no FlowRule from ${port} matches it${idle.join("")}`;
    }
    case "toController":
      return `it was sent to ${port}, which is neither among the NF's ports nor its cpuPort`;
    case "digests":
    case "throttled":
      return "the NF has sent its controller more than its share";
    case "looped":
      return "it has made too many passes or copies; look for a loop";
    case "tooLong":
      return "it has grown by more than the switch allows";
    case "overMtu":
      return "it is longer than the MTU of the port that it leaves by";
    case "untrusted":
      return "it starts with the fabric's own header, which no path brings in on this port";
  }
}
