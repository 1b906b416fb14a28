import { Gauge, Registry } from "prom-client";
import { isTrue } from "../../../resources/conditions.ts";
import { PROTECTED } from "../../../resources/link.ts";
import { parseBandwidth, parseQuantity } from "../../../resources/quantity.ts";
import { leftOn } from "../../routing/bookings.ts";
import type { Fleet } from "../../state/fleet.ts";
import { isStandby, standbyReasonOf } from "../../state/standbys.ts";
import { liveLinks } from "../../state/topology.ts";
import { withCheckpointAges } from "../agents/checkpoint-ages.ts";
import type { Dispatch } from "../agents/dispatch.ts";

const BYTES_PER_MEGABIT = 125_000;

const PHASES = {
  NetworkFunction: ["Pending", "Running", "Failed"],
  FlowRule: ["Pending", "Active", "Expired"],
  ServiceGraph: ["Pending", "Running"],
  Lease: ["Pending", "Active", "Terminated"],
} as const;

/** What monitoring reads. It changes none of it. */
export interface Sources {
  readonly fleet: Fleet;
  readonly dispatch: Pick<Dispatch, "sessionOf">;
}

type NewGauge = (name: string, help: string, ...labelNames: string[]) => Gauge;

/** What the controller knows without asking a switch. */
export function stateMetrics(sources: Sources): Registry {
  const registry = new Registry();
  const gauge: NewGauge = (name, help, ...labelNames) =>
    new Gauge({ name: `p4fleet_${name}`, help, labelNames, registers: [registry] });
  gauge("store_revision", "Rises with every change to a resource.").set(sources.fleet.revision);
  for (const describe of [targets, links, workloads, standbys]) describe(sources, gauge);
  return registry;
}

function targets({ fleet, dispatch }: Sources, gauge: NewGauge): void {
  const ready = gauge("target_ready", "Whether a target is Ready.", "target");
  const cordoned = gauge("target_cordoned", "Whether a target is closed to new NFs.", "target");
  const connected = gauge("target_agent_connected", "Whether a target's agent is connected.", "target");
  const inSync = gauge("target_in_sync", "Whether a switch holds its latest Assignment.", "target");
  const allocatable = gauge("target_allocatable", "What a target offers.", "target", "resource");
  const usage = gauge("target_usage_ratio", "How busy a target's host is, from 0 to 1.", "target", "resource");
  for (const each of fleet.list("P4Target")) {
    const target = each.metadata.name;
    const session = dispatch.sessionOf(target);
    ready.set({ target }, Number(isTrue(each, "Ready")));
    cordoned.set({ target }, Number(each.spec.unschedulable ?? false));
    connected.set({ target }, Number(session !== undefined));
    inSync.set({ target }, Number(session?.isUpToDate ?? false));
    for (const [resource, amount] of Object.entries(each.status.allocatable ?? {})) {
      allocatable.set({ target, resource }, parseQuantity(amount));
    }
    for (const [resource, share] of Object.entries(each.status.usage ?? {})) usage.set({ target, resource }, share);
  }
}

function links({ fleet }: Sources, gauge: NewGauge): void {
  const down = gauge("link_down", "Whether probes have found a link to be down.", "link", "a", "b");
  const loss = gauge("link_loss_ratio", "The share of a link's recent probes that were lost.", "link");
  const capacity = gauge("link_capacity_bytes_per_second", "A link's bandwidth, each way.", "link");
  const booked = gauge("link_booked_bytes_per_second", "What graphs have booked on a link.", "link", "from");
  const isProtected = gauge("link_protected", "Whether a link has a detour that probes come back through.", "link");
  const detoured = gauge("link_detoured", "Whether a link's packets take its detour.", "link");
  const overloaded = gauge("link_detour_overloaded", "Whether a link's bookings would not fit its detour.", "link");
  for (const { metadata, spec, status } of fleet.list("Link")) {
    const link = metadata.name;
    isProtected.set({ link }, Number(status.detour !== undefined && status.detour.phase !== "Pending"));
    detoured.set({ link }, Number(status.detour?.phase === "InUse"));
    overloaded.set({ link }, Number(status.detour?.overloads !== undefined));
    down.set({ link, a: spec.a, b: spec.b }, Number(status.phase === "Down"));
    loss.set({ link }, status.loss ?? 0);
    capacity.set({ link }, parseBandwidth(spec.bandwidth) * BYTES_PER_MEGABIT);
  }
  for (const link of liveLinks(fleet)) {
    const [forward, backward] = leftOn(fleet, link, "");
    booked.set({ link: link.name, from: link.a.target }, Math.round((link.mbps - forward) * BYTES_PER_MEGABIT));
    booked.set({ link: link.name, from: link.b.target }, Math.round((link.mbps - backward) * BYTES_PER_MEGABIT));
  }
}

function workloads({ fleet }: Sources, gauge: NewGauge): void {
  const resources = gauge("resources", "How many resources are in a phase.", "kind", "namespace", "phase");
  for (const kind of Object.keys(PHASES) as (keyof typeof PHASES)[]) {
    for (const { metadata, status } of fleet.list(kind)) {
      // An empty phase gets a zero, so that an alert on it has a series to read.
      for (const phase of PHASES[kind]) {
        resources.inc({ kind, namespace: metadata.namespace, phase }, Number(phase === status.phase));
      }
    }
  }
  const nfReady = gauge(
    "nf_ready",
    "Whether an NF is Ready. Its target is empty until placed.",
    "namespace",
    "nf",
    "target",
  );
  for (const nf of fleet.list("NetworkFunction")) {
    const { namespace, name } = nf.metadata;
    nfReady.set({ namespace, nf: name, target: nf.status.placement?.target ?? "" }, Number(isTrue(nf, "Ready")));
  }
  const ruleReady = gauge("rule_ready", "Whether the switches carry out a FlowRule.", "namespace", "rule", "uid");
  const ruleProtected = gauge(
    "rule_protected",
    "Whether each link that a FlowRule crosses has a detour.",
    "namespace",
    "rule",
  );
  for (const rule of fleet.list("FlowRule")) {
    const { namespace, name, uid } = rule.metadata;
    ruleReady.set({ namespace, rule: name, uid }, Number(isTrue(rule, "Ready")));
    if (rule.status.phase === "Active") ruleProtected.set({ namespace, rule: name }, Number(isTrue(rule, PROTECTED)));
  }
}

function standbys({ fleet, dispatch }: Sources, gauge: NewGauge): void {
  const ready = gauge("standby_ready", "Whether a standby is in sync.", "namespace", "nf", "target");
  const age = gauge(
    "standby_checkpoint_age_seconds",
    "How old a standby's copy of a replica's state is.",
    "namespace",
    "nf",
    "replica",
  );
  for (const standby of fleet.list("NetworkFunction").filter(isStandby)) {
    const { metadata, status } = withCheckpointAges(standby, dispatch);
    const labels = { namespace: metadata.namespace, nf: metadata.name };
    ready.set({ ...labels, target: status.placement?.target ?? "" }, Number(standbyReasonOf(standby) === "InSync"));
    for (const { name, ageMs } of status.standby?.actives ?? [])
      if (ageMs !== undefined) age.set({ ...labels, replica: name }, ageMs / 1000);
  }
}
