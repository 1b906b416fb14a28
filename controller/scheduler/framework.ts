import type { NetworkFunction } from "../../resources/network-function.ts";
import type { Mode, Taint, Usage } from "../../resources/p4-target.ts";
import type { Amounts } from "../../resources/quantity.ts";
import type { Labels } from "../../resources/resource.ts";
import type { WorkloadType } from "../../resources/workload-types.ts";
import type { Fleet } from "../state/fleet.ts";
import type { KnownProgram } from "../state/programs.ts";
import type { Policy } from "./policy.ts";

export const COMMON_RESOURCES = ["slots", "tableEntries", "registerBits", "cpu", "memory"];

/** An NF as the scheduler sees it, whether it is on a target or asks for one. */
export interface NfInfo {
  readonly resource: NetworkFunction;
  readonly program: KnownProgram;
  /** Its slot, its program's tables and registers, and its requests. None is zero. */
  readonly needs: Amounts;
  readonly priority: number;
  readonly types: readonly WorkloadType[];
  /** The same for all replicas of one Deployment. */
  readonly group: string | undefined;
  /** Whether it has had a P4Runtime client, or may take over from a replica that has. */
  readonly hasClients: boolean;
  /** The target that its user has named. */
  readonly pinnedTo: string | undefined;
}

/** A P4Target and what is on it, less the NF that is being placed. */
export interface TargetInfo {
  readonly name: string;
  readonly labels: Labels;
  readonly aggregate: string | undefined;
  readonly arch: string | undefined;
  readonly driver: string | undefined;
  readonly mode: Mode | undefined;
  readonly isReady: boolean;
  /** Whether its agent can carry registers through a relink or a move. */
  readonly carriesRegisters: boolean;
  /** Whether its agent can link a program that calls `truncate`. */
  readonly linksTruncate: boolean;
  readonly isCordoned: boolean;
  readonly taints: readonly Taint[];
  /** What its agent has measured. */
  readonly usage: Usage;
  readonly allocatable: Amounts;
  readonly requested: Amounts;
  /** What is left of each resource that has a limit. Slots always have one. */
  readonly free: Amounts;
  /** The same for each of COMMON_RESOURCES, in a form that is quicker to read. Infinity sets no limit. */
  readonly commonFree: readonly number[];
  /** The mean, over `allocatable`, of requested over allocatable. */
  readonly load: number;
  /** Its NFs, with those of a graph that is being placed, which are not bound yet. Their conditions may be old. */
  readonly residents: readonly NfInfo[];
  /** Whether a relink would clear registers that cannot be carried, and that a resident wants kept. */
  readonly keepsState: boolean;
  /** Set where the question is what it could take if it were empty. Room that plans have been promised is then free too. */
  readonly isEmptied?: true;
}

/** All that one decision is made from. */
export interface Snapshot {
  /** An NF that stays Pending is tried again when something that its filters read here changes. */
  readonly fleet: Fleet;
  /** Every target, by name. */
  readonly targets: readonly TargetInfo[];
  readonly policy: Policy;
}

/** Why a target is ruled out, worded to follow its name: "lacks memory". Undefined if it is not. */
export type Check = (target: TargetInfo) => string | undefined;

/** Called once for an NF. Its check is then called for each target; with none, the filter does not concern the NF. */
export type Filter = (nf: NfInfo, snapshot: Snapshot) => Check | undefined;

/** One check that gives the first reason that any of some filters has against a target. */
export function checkAll(filters: readonly Filter[], nf: NfInfo, snapshot: Snapshot): Check {
  const checks = filters.flatMap((filter) => filter(nf, snapshot) ?? []);
  return (target) => {
    for (const check of checks) {
      const reason = check(target);
      if (reason !== undefined) return reason;
    }
    return undefined;
  };
}

/** Higher is better. */
export type Score = (target: TargetInfo) => number;

/** Called once for an NF, with the targets that passed the filters. With no score, it has no preference. */
export type Weigher = (nf: NfInfo, candidates: readonly TargetInfo[], snapshot: Snapshot) => Score | undefined;

/** Whether the question is if an NF may stay where it is, and not if it may come. */
export const isOn = (nf: NfInfo, target: TargetInfo): boolean => nf.resource.status.placement?.target === target.name;
