import { z } from "zod";
import type { Condition } from "./conditions.ts";
import type { Failures } from "./failures.ts";
import type { Kind } from "./kind.ts";
import { type Amount, quantity } from "./quantity.ts";
import { type Labels, labels, type Resource } from "./resource.ts";

export const taintEffect = z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]);
const taint = z
  .strictObject({
    key: z.string().min(1),
    value: z.coerce.string().optional(),
    effect: taintEffect,
    /** Kubernetes writes this on a node's taints, and does not count `tolerationSeconds` from it. It is not stored. */
    timeAdded: z.string().optional(),
  })
  .transform(({ timeAdded: _, ...stored }) => stored);
export type Taint = z.infer<typeof taint>;

const spec = z.strictObject({ taints: z.array(taint).optional(), unschedulable: z.boolean().optional() });

export type Mode = "Shared" | "Dedicated";
export type Usage = { readonly cpu: number; readonly memory: number; readonly diskIO: number };

const portFault = z.strictObject({
  port: z.int(),
  interface: z.string(),
  reason: z.enum(["NoCarrier", "InterfaceDown", "InterfaceWasDown", "InterfaceMissing", "InterfaceReplaced"]),
  /** Set if the switch receives on none of its ports meanwhile. */
  stallsSwitch: z.literal(true).optional(),
});

/** A port that can carry nothing, by the state of the interface that its agent watches. */
export type PortFault = z.infer<typeof portFault>;

export function describeFault(target: string, { port, interface: name, reason, stallsSwitch }: PortFault): string {
  const subject = `interface ${name}, which is port ${port} of ${target},`;
  const stall = stallsSwitch ? ", and BMv2 receives on no port until a frame has passed that one" : "";
  switch (reason) {
    case "NoCarrier":
      return `${subject} has no carrier${stall}; check its cable, and what is at the other end`;
    case "InterfaceDown":
      return `${subject} is set down${stall}; run "ip link set ${name} up"`;
    case "InterfaceWasDown":
      return `${subject} was set down${stall}; send one from the other end, or restart the switch`;
    case "InterfaceMissing":
      return `${subject} does not exist; check the agent's -i, or make the interface and restart the switch`;
    case "InterfaceReplaced":
      return `${subject} was deleted and made again; restart the switch, so that it opens the new one`;
  }
}

/** The fault that keeps `port` from taking packets in, or with no port, that keeps the whole switch from it. */
export function faultAt(faults: readonly PortFault[] | undefined, port?: number): PortFault | undefined {
  return faults?.find((fault) => fault.port === port) ?? faults?.find((fault) => fault.stallsSwitch);
}

export interface P4TargetStatus {
  readonly arch?: string | undefined;
  readonly mode?: Mode | undefined;
  readonly capacity?: Readonly<Record<string, Amount>> | undefined;
  /** `slots`, `tableEntries`, `registerBits`, `cpu` and `memory`. One that is not listed sets no limit. */
  readonly allocatable?: Readonly<Record<string, Amount>> | undefined;
  readonly usage?: Usage | undefined;
  readonly switch?: { readonly address: string; readonly deviceId: string; readonly driver: string } | undefined;
  /** The port of a Shared switch that carries probes, and so cannot be an Endpoint's or a Link's. */
  readonly cpuPort?: number | undefined;
  /** What its agent can do that the first release could not. */
  readonly features?: readonly string[] | undefined;
  /** `metadata.labels` is the agent's labels, overridden by the admin's. */
  readonly agentLabels?: Labels | undefined;
  readonly adminLabels?: Labels | undefined;
  readonly failures?: Failures | undefined;
  /** Set while it is Lost on the evidence of its neighbours' probes, and not of its own agent. */
  readonly cutOff?: true | undefined;
  readonly portFaults?: readonly PortFault[] | undefined;
  /** By how much its agent's clock is ahead of the controller's, if they differ. */
  readonly clockSkewSeconds?: number | undefined;
  /** Stands for the data folder of the last agent that had its switch, and differs for a copy of that folder. */
  readonly agentFolder?: string | undefined;
  /** Ready is False when the switch is known to be unusable, and Unknown while its agent is silent. */
  readonly conditions: readonly Condition[];
}

export type P4Target = Resource<"P4Target", z.infer<typeof spec>, P4TargetStatus>;

export const p4Target: Kind<P4Target> = {
  aliases: ["target", "p4t"],
  namespaced: false,
  spec,
  status: {
    conditions: [{ type: "Ready", status: "Unknown", reason: "NoAgent", message: "no agent has reported on it" }],
  },
};

const share = z.number().min(0).max(1).default(0);
const amounts = z.record(z.string(), quantity);

/** The status that `plan` reads from a file, in place of an agent's report. */
export const writtenStatus = z.strictObject({
  arch: z.string().optional(),
  mode: z.enum(["Shared", "Dedicated"]).optional(),
  capacity: amounts.optional(),
  allocatable: amounts.optional(),
  usage: z.strictObject({ cpu: share, memory: share, diskIO: share }).optional(),
  switch: z.object({ address: z.string(), deviceId: z.string(), driver: z.string() }).optional(),
  cpuPort: z.int().optional(),
  features: z.array(z.string()).optional(),
  agentLabels: labels.optional(),
  adminLabels: labels.optional(),
  failures: z.object({ count: z.int(), lastAt: z.string() }).optional(),
  cutOff: z.literal(true).optional(),
  portFaults: z.array(portFault).optional(),
  clockSkewSeconds: z.number().optional(),
  agentFolder: z.string().optional(),
  conditions: z
    .array(
      z.object({
        type: z.string(),
        status: z.union([z.enum(["True", "False", "Unknown"]), z.boolean().transform((is) => (is ? "True" : "False"))]),
        reason: z.string().optional(),
        message: z.string().optional(),
      }),
    )
    .optional(),
});

export function withLabels(target: P4Target, change: Pick<P4TargetStatus, "agentLabels" | "adminLabels">): P4Target {
  const status = { ...target.status, ...change };
  return {
    ...target,
    metadata: { ...target.metadata, labels: { ...status.agentLabels, ...status.adminLabels } },
    status,
  };
}
