import { branchesOf, type FlowRule, laidBranchesOf, outputOf } from "../../resources/flow-rule.ts";
import { detourTargetsOf } from "../../resources/link.ts";
import { parseNamedPort, parseSwitchPort } from "../../resources/port.ts";
import { qualified } from "../../resources/resource.ts";
import { defineIndex } from "./fleet.ts";

/* The indexes that several parts of the controller use. */

/** NFs, by the name of the target on which they are placed. */
export const residents = defineIndex("NetworkFunction", ({ status }) =>
  status.placement ? [status.placement.target] : [],
);

/** NFs, by NAMESPACE/NAME of their config. */
export const configUsers = defineIndex("NetworkFunction", ({ metadata: { namespace }, spec: { configRef } }) =>
  configRef ? [qualified({ name: configRef.name, namespace })] : [],
);

/** Endpoints, by TARGET:NUMBER and by TARGET alone. */
export const endpointsAt = defineIndex("Endpoint", ({ spec }) => [spec.port, parseSwitchPort(spec.port).target]);

/** Links, by TARGET:NUMBER and by TARGET alone, of either end. */
export const linksAt = defineIndex("Link", ({ spec }) =>
  [spec.a, spec.b].flatMap((end) => [end, parseSwitchPort(end).target]),
);

/** Links, by each target along their detour. */
export const detoursOn = defineIndex("Link", detourTargetsOf);

/** NAMESPACE/NAME of the owner of a port that a rule names. */
export const ownerOfPort = ({ metadata: { namespace } }: FlowRule, port: string): string =>
  qualified({ name: parseNamedPort(port).name, namespace });

/** FlowRules, by the owner of their `ingressPort`. */
export const rulesFrom = defineIndex("FlowRule", (rule) => [ownerOfPort(rule, rule.spec.ingressPort)]);

/** FlowRules, by the owner of their output. */
export const rulesInto = defineIndex("FlowRule", (rule) => {
  const output = outputOf(rule.spec.actions);
  return output === undefined ? [] : [ownerOfPort(rule, output)];
});

/** FlowRules, by each target on which they have a route or other paths. */
export const rulesOn = defineIndex("FlowRule", ({ status }) =>
  laidBranchesOf(status).flatMap(({ from, legs }) => [
    from.target,
    ...legs.flatMap(({ crossings }) => crossings.map(({ to }) => to)),
  ]),
);

/** Expired FlowRules, by the targets that still keep their counters. */
export const expiredRulesOn = defineIndex(
  "FlowRule",
  ({ status }) => status.countedAt?.map(({ target }) => target) ?? [],
);

/** FlowRules, by the uid of each NF and Endpoint to which a route or a spare path leads. */
export const rulesTo = defineIndex("FlowRule", ({ status }) =>
  branchesOf(status).flatMap(({ legs }) => legs.map(({ to }) => to.uid)),
);
