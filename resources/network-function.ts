import { z } from "zod";
import { invalid } from "../base/fleet-error.ts";
import { LAST_PORT } from "../p4/fabric/constants.ts";
import { checked } from "./checked.ts";
import { type Condition, conditionOf, SCHEDULED } from "./conditions.ts";
import type { Kind } from "./kind.ts";
import type { MovePlan } from "./move-plan.ts";
import { quantity } from "./quantity.ts";
import { name, optionalOrEmpty, type Resource } from "./resource.ts";
import { selector } from "./selector.ts";
import type { Promotion, Standby } from "./standby.ts";
import { toleration } from "./toleration.ts";

const ports = checked(z.record(name, z.int().min(0).max(0xffffffff)), (numbers) => {
  const entries = Object.entries(numbers);
  if (entries.length > 512) throw invalid("an NF has at most 512 ports; list only those that it uses");
  for (const [name, number] of entries) {
    const [first] = entries.find(([, other]) => other === number) ?? [];
    if (first !== name) throw invalid(`ports ${first} and ${name} are both number ${number}; keep one`, [name]);
  }
});

/** The fields of an NF's spec. A schema that is built on them must be `checked` with `checkCpuPort`. */
export const networkFunctionFields = z.strictObject({
  /** `builtin:NAME`, or `NAME@sha256:DIGEST` for a program that the CLI has uploaded with its P4Info. */
  p4File: z.string().min(1),
  /** Read by the CLI, and not stored. */
  p4Info: z.string().optional(),
  ports: ports.default({ in: 1, out: 2 }),
  /** The number by which its program knows the CPU port. `cpuPortOf` has the default, which is never stored. */
  cpuPort: z
    .int()
    .min(0)
    .max(LAST_PORT, `ports end at ${LAST_PORT}, and ${LAST_PORT + 1} is the drop port; use a lower number`)
    .optional(),
  configRef: z.union([z.strictObject({ name }), name.transform((name) => ({ name }))]).optional(),
  targetName: optionalOrEmpty(name),
  targetSelector: selector.optional(),
  tolerations: z.array(toleration).optional(),
  resources: z.strictObject({ requests: z.record(z.string(), quantity).optional() }).optional(),
  priority: z.int().optional(),
  /** Whether NFs of lower priority are evicted for it, where no moves make room. Unset means Never. */
  preemptionPolicy: z.enum(["Never", "PreemptLowerPriority"]).optional(),
  reservation: name.optional(),
  /** Lets a neighbour clear its registers where they cannot be carried. */
  allowStateReset: z.boolean().optional(),
  /** False drops its state at a relink or a move, so that its packets are never held. */
  carryState: z.boolean().optional(),
  rewrites: z.boolean().optional(),
});
export type NetworkFunctionSpec = z.infer<typeof networkFunctionFields>;

export function checkCpuPort({ cpuPort, ports }: NetworkFunctionSpec): void {
  const [port] = Object.entries(ports).find(([, number]) => number === cpuPort) ?? [];
  if (port === undefined) return;
  throw invalid(
    `${cpuPort} is the number of port ${port}, so packets sent there cannot go to the NF's controller; ` +
      `use another number, or list ports without ${port}`,
    ["cpuPort"],
  );
}

export const networkFunctionSpec = checked(networkFunctionFields, checkCpuPort);

/** Where the scheduler has put an NF. Only this takes up room and reaches a switch. */
export interface Placement {
  readonly target: string;
  readonly slot: number;
  /** The digest of the program that was found to fit there. */
  readonly program: string;
  /** The `metadata.generation` that was found to fit there. After an edit, the scheduler looks again. */
  readonly generation: number;
  /** What switches and routes know it by, if that is not its uid. In a move, the old and the new place differ in it. */
  readonly instance?: string | undefined;
}

/** An NF's taking over of flows from another NF, with their state. */
export interface Transfer {
  /** New for each attempt. */
  readonly id: string;
  readonly stage: "Copying" | "Flipping" | "Flipped";
  /** The name of the NF that has the state. */
  readonly donor: string;
  /** The buckets that change owner, as a mask in hex. */
  readonly buckets: string;
  /** Set if the donor keeps some of its buckets. */
  readonly splits?: true | undefined;
  /** When Flipping began. */
  readonly committedAt?: string | undefined;
}

/** The condition of an NF that has a Transfer. Its reason is the stage, or STALLED. */
export const TRANSFERRING = "Transferring";
export const STALLED = "Stalled";

export interface NetworkFunctionStatus {
  readonly phase: "Pending" | "Running" | "Failed";
  readonly placement?: Placement | undefined;
  /** Whether a user chose `spec.targetName`. Otherwise the scheduler wrote it. */
  readonly pinned?: boolean | undefined;
  /** What a switch has last confirmed that it runs: the config is given as its uid and generation. */
  readonly loaded?: (Placement & { readonly config?: string | undefined }) | undefined;
  /** Whether its agent can take its state out of the switch and put it back. Unset if it has no registers or client. */
  readonly portable?: boolean | undefined;
  /** Set once it has had a P4Runtime client. Its agent keeps what that writes. */
  readonly written?: true | undefined;
  /** The hash buckets whose flows' state it has, as a mask in hex. Unset where flows are spread by the hash alone. */
  readonly buckets?: string | undefined;
  readonly transfer?: Transfer | undefined;
  /** Set on a standby, from when it is made until it is promoted. */
  readonly standby?: Standby | undefined;
  readonly promotion?: Promotion | undefined;
  /** While a stand-alone NF moves: the name of the NF that keeps its old place. */
  readonly predecessor?: string | undefined;
  /** The spec that a portable NF goes on running with, from an edit until the scheduler has found room for that. */
  readonly placedSpec?: NetworkFunctionSpec | undefined;
  /** While room is being made for it, unless it is in a graph. */
  readonly moves?: MovePlan | undefined;
  /** Set while it waits because it may not evict NFs of other namespaces, unless it is in a graph. */
  readonly isPreemptionDenied?: true | undefined;
  /** Since when it has been on a target with a NoExecute taint that it tolerates for `tolerationSeconds`. */
  readonly tainted?: { readonly target: string; readonly since: string } | undefined;
  /** It is not moved to make room before this time, because it has just been. */
  readonly staysUntil?: string | undefined;
  /**
   * Scheduled, Initialized (its program is on the switch), Ready (so are its latest entries) and
   * Serving (so are the rules that leave it).
   */
  readonly conditions: readonly Condition[];
}

export type NetworkFunction = Resource<"NetworkFunction", NetworkFunctionSpec, NetworkFunctionStatus>;

export const networkFunction: Kind<NetworkFunction> = {
  aliases: ["nf"],
  namespaced: true,
  spec: networkFunctionSpec,
  status: { phase: "Pending", conditions: [] },
  inIml: true,
};

export const preempts = ({ preemptionPolicy }: Pick<NetworkFunctionSpec, "preemptionPolicy">): boolean =>
  preemptionPolicy === "PreemptLowerPriority";

/** Whether an NF takes packets at the place where it is now. */
export function isRunning({ status: { phase, placement, loaded } }: NetworkFunction): boolean {
  return phase === "Running" && placement?.target === loaded?.target && placement?.slot === loaded?.slot;
}

/** The phase as users are shown it, in which a standby that runs is told from a replica. */
export const phaseInWords = ({ phase, standby }: NetworkFunctionStatus): string =>
  standby && phase === "Running" ? "Standby" : phase;

const USUAL_CPU_PORT = 255;

/** The number by which an NF's program knows the CPU port. It has none if it uses the usual number for another port. */
export function cpuPortOf({ cpuPort, ports }: NetworkFunctionSpec): number | undefined {
  return cpuPort ?? (Object.values(ports).includes(USUAL_CPU_PORT) ? undefined : USUAL_CPU_PORT);
}

/** The id by which switches and routes know an NF. */
export const instanceIdOf = ({ metadata, status }: NetworkFunction): string =>
  status.placement?.instance ?? metadata.uid;

/** The spec whose ports and config go with the program on the switch. */
export const specInForce = ({ spec, status }: NetworkFunction): NetworkFunctionSpec => status.placedSpec ?? spec;

/** Whether an NF keeps its place and its earlier spec, because the scheduler has found no target for its latest edit. */
export function isEditUnschedulable(nf: NetworkFunction): boolean {
  const { status, observedGeneration } = conditionOf(nf, SCHEDULED) ?? {};
  return nf.status.placement !== undefined && status === "False" && observedGeneration === nf.metadata.generation;
}

/** Whether a placed NF has an edit that the scheduler has yet to look at. */
export function isEditUnseen(nf: NetworkFunction): boolean {
  const { placement } = nf.status;
  return placement !== undefined && placement.generation !== nf.metadata.generation && !isEditUnschedulable(nf);
}

/** A predecessor stands in for the NF that owns it, so switches and routes go on using that one's name. */
export function servingNameOf({ metadata }: NetworkFunction): string {
  const [owner] = metadata.ownerReferences ?? [];
  return owner?.kind === "NetworkFunction" ? owner.name : metadata.name;
}

/** Whether an NF has a transfer whose buckets the rules are to send to it. */
export const isCommitted = ({ status: { transfer } }: NetworkFunction): boolean =>
  transfer !== undefined && transfer.stage !== "Copying";

export const NO_BUCKETS = "0";
export const parseBuckets = (hex: string | undefined): bigint => (hex === undefined ? 0n : BigInt(`0x${hex}`));
export const formatBuckets = (mask: bigint): string => mask.toString(16);

/** A spec with another's `allowStateReset` and `carryState`, which are the fields that change without a rollout. */
export function withStateSettings(
  spec: NetworkFunctionSpec,
  { allowStateReset, carryState }: Pick<NetworkFunctionSpec, "allowStateReset" | "carryState">,
): NetworkFunctionSpec {
  const isSame = spec.allowStateReset === allowStateReset && spec.carryState === carryState;
  return isSame ? spec : { ...spec, allowStateReset, carryState };
}

/** The highest priority among some NFs. With none it is -Infinity, which is below every quota. */
export const highestPriority = (specs: readonly NetworkFunctionSpec[]): number =>
  Math.max(...specs.map(({ priority = 0 }) => priority));
