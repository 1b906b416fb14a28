import type { FlowRule } from "../../resources/flow-rule.ts";
import { detourTargetsOf, type Link } from "../../resources/link.ts";
import { formatSwitchPort } from "../../resources/port.ts";
import { formatTable } from "./table.ts";

/** Those of `links` that a rule's route crosses. */
export function linksCrossedBy({ status }: FlowRule, links: readonly Link[]): Link[] {
  const hops = status.route?.branches.flatMap(({ legs }) => legs.flatMap(({ crossings }) => crossings)) ?? [];
  const ports = new Set(hops.map(({ to, in: port }) => formatSwitchPort({ target: to, port })));
  return links.filter(({ spec }) => ports.has(spec.a) || ports.has(spec.b));
}

/** A row for each Link, whether or not it has a detour. Empty for no Links. */
export function formatDetours(links: readonly Link[]): string {
  const rows = links.map((link) => {
    const { phase = "None", overloads = ["-"] } = link.status.detour ?? {};
    return [link.metadata.name, phase, detourTargetsOf(link).join(">") || "-", overloads.join()];
  });
  return rows.length > 0 ? formatTable([["LINK", "DETOUR", "VIA", "OVERLOADS"], ...rows]) : "";
}
