import { branchesOf } from "../../resources/flow-rule.ts";
import { parseNamedPort, parseSwitchPort } from "../../resources/port.ts";
import { qualified } from "../../resources/resource.ts";
import { defineIndex } from "./fleet.ts";

/* The indexes that several parts of the controller use. */

/** By the name of the target on which they are placed. */
export const residents = defineIndex("NetworkFunction", ({ status }) =>
  status.placement ? [status.placement.target] : [],
);

/** By NAMESPACE/NAME of their config. */
export const configUsers = defineIndex("NetworkFunction", ({ metadata: { namespace }, spec: { configRef } }) =>
  configRef ? [qualified({ name: configRef.name, namespace })] : [],
);

/** By TARGET:NUMBER, and by TARGET alone. */
export const endpointsAt = defineIndex("Endpoint", ({ spec }) => [spec.port, parseSwitchPort(spec.port).target]);

/** By TARGET:NUMBER, and by TARGET alone, of either end. */
export const linksAt = defineIndex("Link", ({ spec }) =>
  [spec.a, spec.b].flatMap((end) => [end, parseSwitchPort(end).target]),
);

/** By NAMESPACE/NAME of what has their `ingressPort`. */
export const rulesFrom = defineIndex("FlowRule", ({ metadata: { namespace }, spec: { ingressPort } }) => [
  qualified({ name: parseNamedPort(ingressPort).name, namespace }),
]);

/** By each target on which they have a route or spare paths. */
export const rulesOn = defineIndex("FlowRule", ({ status }) =>
  branchesOf(status).flatMap(({ from, legs }) => [
    from.target,
    ...legs.flatMap(({ crossings }) => crossings.map(({ to }) => to)),
  ]),
);

/** By the uid of each NF and Endpoint to which a route or a spare path leads. */
export const rulesTo = defineIndex("FlowRule", ({ status }) =>
  branchesOf(status).flatMap(({ legs }) => legs.map(({ to }) => to.uid)),
);
