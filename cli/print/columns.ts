import { complaintOf, conditionsOf } from "../../client/waiting.ts";
import { type Conditioned, conditionOf } from "../../resources/conditions.ts";
import { matchOf } from "../../resources/flow-match.ts";
import type { FlowRule, RuleCounters } from "../../resources/flow-rule.ts";
import type { AnyResource, KindName, ResourceOf } from "../../resources/kinds.ts";
import { type Lease, timesOf } from "../../resources/lease.ts";
import { detourTargetsOf, PROTECTED } from "../../resources/link.ts";
import { type NetworkFunction, phaseInWords } from "../../resources/network-function.ts";
import type { P4Target } from "../../resources/p4-target.ts";
import { instancesOf } from "../../resources/scaling-policy.ts";
import { formatCheckpointAge, oldestCheckpointMs } from "../../resources/standby.ts";
import { age, formatTable, pairs } from "./table.ts";

type Cell = string | number | undefined;

/** Columns by heading. A heading that starts with + shows only with `-o wide`, and with ? only if some row has it. */
type Columns<R> = Record<string, (resource: R, all: readonly R[]) => Cell>;

const percent = (share: number | undefined): Cell => (share === undefined ? undefined : `${Math.round(100 * share)}%`);
const ready = (resource: AnyResource): Cell => conditionsOf(resource).find(({ type }) => type === "Ready")?.status;
const protectedOf = (resource: Conditioned): Cell => conditionOf(resource, PROTECTED)?.status;
const counters = ({ status }: FlowRule): RuleCounters | undefined => (status as { counters?: RuleCounters }).counters;

function targetStatus(target: P4Target): string {
  const { status = "Unknown" } = conditionOf(target, "Ready") ?? {};
  return (
    { True: "Ready", False: "NotReady", Unknown: "Unknown" }[status] +
    (target.spec.unschedulable ? ",SchedulingDisabled" : "")
  );
}

function checkpointAge({ status }: NetworkFunction): Cell {
  const ms = oldestCheckpointMs(status.standby);
  return ms === undefined ? undefined : formatCheckpointAge(ms);
}

export function pathsOf({ status }: FlowRule): string[] {
  const paths = (status.route?.branches ?? []).flatMap(({ from, legs }) =>
    legs.map(({ crossings }) => [from.target, ...crossings.map(({ to }) => to)].join(">")),
  );
  return [...new Set(paths)];
}

const COLUMNS: { [K in KindName]?: Columns<ResourceOf<K>> } = {
  P4Target: {
    STATUS: targetStatus,
    MODE: ({ status }) => status.mode,
    ARCH: ({ status }) => status.arch,
    SLOTS: ({ status }) => status.allocatable?.slots,
    CPU: ({ status }) => percent(status.usage?.cpu),
    MEMORY: ({ status }) => percent(status.usage?.memory),
    DISK: ({ status }) => percent(status.usage?.diskIO),
    "+SWITCH": ({ status }) => status.switch?.address,
    "+DEVICE": ({ status }) => status.switch?.deviceId,
    "+LABELS": ({ metadata }) => pairs(metadata.labels, ","),
  },
  Link: {
    A: ({ spec }) => spec.a,
    B: ({ spec }) => spec.b,
    STATUS: ({ status }) => status.phase,
    BANDWIDTH: ({ spec }) => spec.bandwidth,
    LOSS: ({ status }) => percent(status.loss),
    DETOUR: ({ status }) => status.detour?.phase,
    "+VIA": (link) => detourTargetsOf(link).join(">"),
    "+LATENCY": ({ spec }) => spec.latency,
    "+ORIGIN": ({ status }) => (status.discovered ? "discovered" : "declared"),
  },
  Endpoint: { PORT: ({ spec }) => spec.port, READY: ready },
  NetworkFunction: {
    STATUS: ({ metadata, status }) => (metadata.deletionTimestamp ? "Terminating" : phaseInWords(status)),
    TARGET: ({ status }) => status.placement?.target,
    PROGRAM: ({ spec }) => spec.p4File.replace(/@sha256:.*/, ""),
    "?CHECKPOINT": checkpointAge,
    "+SLOT": ({ status }) => status.placement?.slot,
    "+PORTS": ({ spec }) => pairs(spec.ports, ","),
    "+CONFIG": ({ spec }) => spec.configRef?.name,
  },
  ResourceQuota: {
    USED: ({ spec, status }) =>
      Object.entries(status.used ?? {})
        .map(([key, used]) => `${key} ${used}/${spec.hard[key as keyof typeof spec.hard]}`)
        .join(", "),
  },
  ServiceGraph: {
    STATUS: ({ status }) => status.phase,
    FUNCTIONS: ({ spec }) => Object.keys(spec.functions).length,
    TARGETS: ({ status }) => [...new Set(status.paths.flatMap(({ targets }) => targets))].join(),
    COST: ({ status }) => status.cost,
    OPTIMAL: ({ status }) => status.optimal?.toString(),
    "+PROTECTED": protectedOf,
  },
  NetworkFunctionDeployment: {
    READY: ({ spec, status }) => `${status.readyReplicas}/${spec.replicas}`,
    "UP-TO-DATE": ({ status }) => status.updatedReplicas,
    AVAILABLE: ({ status }) => status.availableReplicas,
    "?STANDBY": ({ spec, status }) => (spec.standby ? `${status.readyStandbys ?? 0}/${spec.standby}` : undefined),
    "+REVISION": ({ status }) => status.revision,
    "+PROGRAM": ({ spec }) => spec.template.spec.p4File.replace(/@sha256:.*/, ""),
    "+SCALED-BY": ({ status }) => status.scalingPolicy,
  },
  NetworkFunctionReplicaSet: {
    DESIRED: ({ spec }) => spec.replicas,
    CURRENT: ({ status }) => status.replicas,
    READY: ({ status }) => status.readyReplicas,
  },
  Lease: {
    STATUS: ({ status }) => status.phase,
    START: ({ status }) => status.times?.start.replace(/\.\d+/, ""),
    END: ({ status }) => status.times?.end.replace(/\.\d+/, ""),
    TIMELINE: timelineOf,
    TARGETS: ({ status }) =>
      status.allocations.map(({ target, instances }) => (instances ? `${target}(${instances})` : target)).join(),
    "+BEFORE-END": ({ status }) => status.times?.beforeEnd,
    "+RESERVATIONS": ({ spec }) => spec.reservations.map(({ id }) => id).join(),
  },
  ScalingPolicy: {
    TARGETS: ({ spec }) => spec.targets.join(),
    INSTANCES: instancesOf,
    MIN: ({ spec }) => spec.minInstances,
    MAX: ({ spec }) => spec.maxInstances,
    INCREMENT: ({ spec }) => spec.increment,
    "+PACKETS/S": ({ spec }) => spec.packetsPerSecond,
    "+BANDWIDTH": ({ spec }) => spec.bandwidth,
  },
  ReservationPolicy: {
    LEASE: ({ spec }) => spec.lease,
    START: ({ spec }) => spec.startActions.join(),
    "BEFORE-END": ({ spec }) => spec.beforeEndActions.join(),
    END: ({ spec }) => spec.endActions.join(),
    DONE: ({ status }) => status.done.join(),
  },
  NetworkFunctionConfig: {
    ENTRIES: ({ spec }) => Object.values(spec.tables ?? {}).reduce((sum, { entries = [] }) => sum + entries.length, 0),
    "+REGISTERS": ({ spec }) => spec.registers?.length,
    READY: ready,
  },
  FlowRule: {
    STATUS: ({ status }) => status.phase,
    PRIORITY: ({ spec }) => spec.priority,
    FROM: ({ spec }) => spec.ingressPort,
    MATCH: ({ spec }) => pairs(matchOf(spec), ",") || "*",
    ACTIONS: ({ spec }) => spec.actions,
    PACKETS: (rule) => counters(rule)?.packets,
    DROPPED: (rule) => counters(rule)?.droppedPackets,
    "+BYTES": (rule) => counters(rule)?.bytes,
    "+PATHS": (rule) => pathsOf(rule).join(" "),
    "+PROTECTED": protectedOf,
  },
};

const EVENT_COLUMNS: Columns<ResourceOf<"Event">> = {
  "LAST SEEN": ({ lastTimestamp, count }) => age(lastTimestamp) + (count > 1 ? ` (x${count})` : ""),
  TYPE: ({ type }) => type,
  REASON: ({ reason }) => reason,
  OBJECT: ({ involvedObject: { kind, name } }) => `${kind.toLowerCase()}/${name}`,
  MESSAGE: ({ message }) => message,
};

export interface TableOptions {
  readonly wide?: boolean;
  readonly namespaces?: boolean;
  readonly headings?: boolean;
}

/** A table of resources of one kind. */
export function formatResources(resources: readonly AnyResource[], options: TableOptions = {}): string {
  const { wide = false, namespaces = false, headings = true } = options;
  const [first] = resources;
  if (!first) return "";
  const own: Columns<AnyResource> = {
    NAME: ({ metadata }) => metadata.name,
    ...(COLUMNS[first.kind] as Columns<AnyResource> | undefined),
    AGE: ({ metadata }) => age(metadata.creationTimestamp),
    ...(resources.some(complaintOf) ? { MESSAGE: (resource) => complaintOf(resource) ?? " " } : {}),
  };
  const columns = Object.entries<Columns<AnyResource>[string]>({
    ...(namespaces && first.metadata.namespace ? { NAMESPACE: ({ metadata }) => metadata.namespace } : {}),
    ...(first.kind === "Event" ? (EVENT_COLUMNS as Columns<AnyResource>) : own),
  }).filter(([heading, cell]) =>
    heading.startsWith("?") ? resources.some((each) => cell(each, resources)) : wide || !heading.startsWith("+"),
  );
  const rows = resources.map((resource) => columns.map(([, cell]) => String(cell(resource, resources) ?? "") || "-"));
  return formatTable(headings ? [columns.map(([heading]) => heading.replace(/^[+?]/, "")), ...rows] : rows);
}

const WIDTH = 32;

/** Draws a lease on an axis that spans all of the leases and the present: `=` up to beforeEnd, `-` after, `|` now. */
export function timelineOf(lease: Lease, all: readonly Lease[], nowMs = Date.now()): string {
  const from = all.reduce((least, each) => Math.min(least, timesOf(each).start), nowMs);
  const to = all.reduce((most, each) => Math.max(most, timesOf(each).end), nowMs);
  const cellOf = (ms: number): number => Math.round(((ms - from) / (to - from || 1)) * WIDTH);
  const { start, beforeEnd, end } = timesOf(lease);
  // However short it is, a lease fills one cell.
  const first = Math.min(cellOf(start), WIDTH - 1);
  const last = Math.max(cellOf(end), first + 1);
  const warned = Math.max(cellOf(beforeEnd), first + 1);
  const cells = ".".repeat(first) + "=".repeat(warned - first) + "-".repeat(last - warned) + ".".repeat(WIDTH - last);
  return `${cells.slice(0, cellOf(nowMs))}|${cells.slice(cellOf(nowMs))}`;
}
