import { groupBy } from "../../../../../base/group-by.ts";
import { type Conditioned, conditionOf } from "../../../../../resources/conditions.ts";
import type { FlowRule } from "../../../../../resources/flow-rule.ts";
import type { Lease } from "../../../../../resources/lease.ts";
import { detourTargetsOf, PROTECTED } from "../../../../../resources/link.ts";
import { type NetworkFunction, phaseInWords } from "../../../../../resources/network-function.ts";
import type { ServiceGraph } from "../../../../../resources/service-graph.ts";
import { type Active, formatCheckpointAge, STANDBY } from "../../../../../resources/standby.ts";
import type { Explanation } from "../../../../scheduler/explain.ts";
import { addressOf, type Choice } from "../address.ts";
import { type Findable, findablesIn, matching, SEARCH } from "../data/find.ts";
import type { History } from "../data/history.ts";
import { type MapLink, type MapTarget, type Network, stateOf } from "../data/network.ts";
import { named, SHOWN_KINDS, type Snapshot, shortName } from "../data/snapshot.ts";
import { whyNot } from "../data/troubles.ts";
import { atMost, badge, type Content, h, joined, linkTo, linkToResource } from "../dom.ts";
import { formatRate, toneOf } from "../format.ts";
import { nounOf } from "./overview.ts";
import { sparkline } from "./sparkline.ts";

const MAX_ITEMS = 40;
const MAX_NAMES = 6;
const NOT_FOUND =
  "No target, link, Endpoint, graph, NF, config in use, rule or lease on this page has this in its name.";

interface Details {
  readonly state?: string | undefined;
  readonly why?: string | undefined;
  /** Facts with no content are left out. */
  readonly facts: Record<string, Content>;
  readonly items?: Content;
}

/** What the page has found out beside the snapshot. */
interface Findings {
  /** The scheduler's, for a chosen NF that has no target. */
  readonly explanation: Explanation | undefined;
  /** The Mbps that have left each port. */
  readonly linkHistory: History;
}

/** All that is known of the chosen resource without asking its switches. */
export function details(
  choice: Choice,
  snapshot: Snapshot,
  network: Network,
  { explanation, linkHistory }: Findings,
): Content {
  const { kind, name } = choice;
  const whose = network.isPartial && " by you; other tenants' are not shown";
  const of = <T>(wanted: string, found: T | undefined, describe: (found: T) => Details): Details | undefined =>
    kind === wanted && found ? describe(found) : undefined;
  const isRefused = SHOWN_KINDS.some((each) => each === kind && !snapshot[each]);
  const missing = isRefused ? `This token may not see ${nounOf(kind)}s.` : "The map has nothing by this name.";
  const { state, why, facts, items } = of(SEARCH, name, () => search(name, findablesIn(snapshot, network))) ??
    of("P4Target", network.targets.get(name), (found) => target(found, whose)) ??
    of("Link", network.links.get(name), (found) => link(found, whose, linkHistory)) ??
    of("NetworkFunction", named(snapshot.NetworkFunction, name), (nf) => networkFunction(nf, explanation)) ??
    of("ServiceGraph", named(snapshot.ServiceGraph, name), graph) ??
    of("FlowRule", named(snapshot.FlowRule, name), rule) ??
    of("Lease", named(snapshot.Lease, name), lease) ?? { why: missing, facts: {} };
  const close = h("a.muted", "Close");
  close.setAttribute("href", addressOf(undefined));
  const rows = Object.entries(facts).filter(([, value]) => (Array.isArray(value) ? value.length > 0 : value));
  return [
    h("div.row", h("h2", nounOf(kind)), close),
    h("div.row.title", h("span", shortName(name)), state && badge(toneOf(state), state)),
    why && h("p", why),
    h(
      "dl",
      rows.map(([term, value]) => [h("dt", term), h("dd", value)]),
    ),
    items && h("ul", items),
  ];
}

const toTarget = (name: string): Content => linkTo("P4Target", name);
const targets = (names: readonly string[]): Content =>
  joined(atMost(names.join(), MAX_NAMES, names, toTarget, "span"), ", ");
const phaseBadge = (phase: string): Content => badge(toneOf(phase), phase);
const percent = (share: number): string => `${Math.round(share * 100)}%`;

function search(text: string, all: readonly Findable[]): Details {
  const found = matching(text, all);
  return {
    why: found.length === 0 ? NOT_FOUND : undefined,
    facts: {},
    items: atMost(`search ${text}`, MAX_ITEMS, found, ({ kind, choice, names: [shown], usedBy }) =>
      h("li.row", linkTo(choice.kind, choice.name, shown), h("span.muted", nounOf(kind), usedBy && ` of ${usedBy}`)),
    ),
  };
}

function target({ name, resource, functions, others, endpoints }: MapTarget, whose: Content): Details {
  const { mode, arch, allocatable, usage } = resource?.status ?? {};
  return {
    state: resource && stateOf(resource),
    why: resource && whyNot(resource),
    facts: {
      Mode: [mode, arch].filter(Boolean).join(", "),
      Slots: allocatable?.slots !== undefined && [
        `${functions.length + others} of ${allocatable.slots} in use`,
        whose,
        others > 0 && `, ${others} by other namespaces`,
      ],
      Host: usage && `CPU ${percent(usage.cpu)}, memory ${percent(usage.memory)}`,
      Labels: Object.entries(resource?.metadata.labels ?? {}).map((label) => h("div", label.join("="))),
      Taints: resource?.spec.taints?.map(({ key, effect }) => h("div", `${key}:${effect}`)),
      Endpoints: atMost(
        `endpoints ${name}`,
        MAX_ITEMS,
        endpoints,
        ({ metadata, spec }) => h("div", `${metadata.name} at ${spec.port}`),
        "div",
      ),
    },
    items: functions.map((nf) => h("li.row", linkToResource(nf), phaseBadge(phaseInWords(nf.status)))),
  };
}

const DETOUR_PHASES = { Pending: ", not yet proved by probes", Ready: ", ready", InUse: ", in use" };

function protection(resource: Conditioned): Content {
  const { status, message } = conditionOf(resource, PROTECTED) ?? {};
  return status && `${status === "True" ? "Yes" : "No"}${message ? `: ${message}` : ""}`;
}

function link({ resource, mbps, ends }: MapLink, whose: Content, history: History): Details {
  const { phase, loss = 0, detour } = resource?.status ?? {};
  return {
    state: phase,
    facts: {
      Ends: joined(
        ends.map(({ target, port }) => linkTo("P4Target", target, port)),
        " and ",
      ),
      Bandwidth: mbps !== undefined && formatRate(mbps),
      Latency: resource?.spec.latency?.toString().replace(/\d$/, "$&ms"),
      Loss: loss > 0 && `${percent(loss)} of probes`,
      Detour: resource &&
        detour && [joined(detourTargetsOf(resource).map(toTarget), " › "), DETOUR_PHASES[detour.phase]],
      Overloads:
        detour?.overloads &&
        joined(
          detour.overloads.map((name) => linkTo("Link", name)),
          ", ",
        ),
    },
    items: ends.map(({ port, target, bookedMbps, measured, whyUnknown }) => {
      const now =
        measured && `, ${measured.isExact ? "" : "about "}${formatRate(measured.mbps)} ${whose ? "sent" : "now"}`;
      return h(
        "li",
        `From ${target}: ${formatRate(bookedMbps)} booked`,
        whyUnknown ? `, load unknown: ${whyUnknown}` : now,
        whose,
        sparkline(history.of(port), formatRate),
      );
    }),
  };
}

function networkFunction(nf: NetworkFunction, explanation: Explanation | undefined): Details {
  const { placement, standby } = nf.status;
  const ruledOut = groupBy(placement ? [] : (explanation?.ruledOut ?? []), ({ reasons }) =>
    reasons.map(({ reason }) => reason).join("; "),
  );
  return {
    state: phaseInWords(nf.status),
    why: whyNot(nf) ?? conditionOf(nf, STANDBY)?.message,
    facts: {
      Program: nf.spec.p4File.split("@")[0],
      Target: placement && [toTarget(placement.target), `, slot ${placement.slot}`],
      Checkpoints: atMost(
        "checkpoints",
        MAX_ITEMS,
        standby?.actives.filter(({ checkpoint }) => checkpoint) ?? [],
        checkpointOf,
        "div",
      ),
      Config: nf.spec.configRef?.name,
      Requests: Object.entries(nf.spec.resources?.requests ?? {}).map((request) => h("div", request.join(" "))),
      Reservation: nf.spec.reservation,
    },
    items: atMost("ruled out", MAX_ITEMS, [...ruledOut], ([why, group]) =>
      h("li", targets(group.map(({ target }) => target)), h("p.muted", why)),
    ),
  };
}

function checkpointOf({ name, checkpoint, ageMs }: Active): Content {
  const age = ageMs === undefined ? "" : `, ${formatCheckpointAge(ageMs)} old`;
  return h("div", `${name}: ${checkpoint?.toLowerCase()}${age}`);
}

function graph(resource: ServiceGraph): Details {
  const { phase, cost, optimal, paths } = resource.status;
  return {
    state: phase,
    why: whyNot(resource),
    facts: {
      Cost: cost !== undefined && `${Number(cost.toPrecision(6))}${optimal ? ", the least possible" : ""}`,
      Protected: protection(resource),
    },
    items: atMost("paths", MAX_ITEMS, paths, ({ from, to, targets, mbps }) =>
      h(
        "li",
        `${from} → ${to}`,
        h("p.muted", joined(targets.map(toTarget), " › "), mbps > 0 && `, ${formatRate(mbps)}`),
      ),
    ),
  };
}

function rule(resource: FlowRule): Details {
  const { ingressPort, actions, priority, hardTimeout: _, ...match } = resource.spec;
  const tests = Object.entries(match).map(([field, value]) => h("div", `${field}=${value}`));
  return {
    state: resource.status.phase,
    why: whyNot(resource),
    facts: {
      From: ingressPort,
      Match: tests.length > 0 ? tests : "Every packet",
      Action: actions,
      Priority: String(priority),
      Expires: resource.status.expiresAt,
      Protected: protection(resource),
    },
  };
}

function lease(resource: Lease): Details {
  const { phase, times, allocations } = resource.status;
  return {
    state: phase,
    why: whyNot(resource),
    facts: { Start: times?.start, "Before end": times?.beforeEnd, End: times?.end },
    items: [...groupBy(allocations, ({ reservation }) => reservation)].map(([id, held]) =>
      h("li", `${id}: `, targets(held.map(({ target }) => target))),
    ),
  };
}
