import { cached } from "../../base/cached.ts";
import { signatureOf } from "../../resources/flow-match.ts";
import type { FlowRule } from "../../resources/flow-rule.ts";
import { parseNamedPort, portNumber } from "../../resources/port.ts";
import { defineIndex, type Fleet } from "./fleet.ts";
import { portsNamed } from "./functions.ts";

/* Questions about the other rules of a rule's port. A port may have thousands, so each is answered from an index. */

const activeRules = defineIndex("FlowRule", ({ metadata, spec, status }) =>
  status.phase === "Active" ? [`${metadata.namespace} ${spec.ingressPort}`] : [],
);

const classifierOf = cached((spec: FlowRule["spec"]): string => `${spec.priority} ${signatureOf(spec)}`);

const usersRules = defineIndex("FlowRule", ({ metadata, spec, status }) =>
  metadata.ownerReferences || status.phase === "Expired"
    ? []
    : [`${metadata.namespace} ${spec.ingressPort} ${classifierOf(spec)}`],
);

/** Each way to write a rule's `ingressPort`: by the port's name, and by its number. */
function spellingsOf(fleet: Fleet, { metadata: { namespace = "" }, spec }: FlowRule): string[] {
  const { name, port } = parseNamedPort(spec.ingressPort);
  const ports = (port !== undefined && portsNamed(fleet, namespace, name)) || {};
  const number = portNumber(ports, port ?? "");
  if (number === undefined) return [spec.ingressPort];
  const spellings = [...Object.keys(ports), String(number)].filter((each) => portNumber(ports, each) === number);
  return spellings.map((each) => `${name}:${each}`);
}

/** Whether any rule that takes packets from this rule's port is Active. */
export function isPortInUse(fleet: Fleet, rule: FlowRule): boolean {
  return spellingsOf(fleet, rule).some((port) => fleet.has(activeRules, `${rule.metadata.namespace} ${port}`));
}

/** Another rule, written by a user, that takes the same packets from the same port at the same priority. */
export function twinOf(fleet: Fleet, rule: FlowRule): FlowRule | undefined {
  const { namespace, uid } = rule.metadata;
  return spellingsOf(fleet, rule)
    .flatMap((port) => fleet.lookup(usersRules, `${namespace} ${port} ${classifierOf(rule.spec)}`))
    .find(({ metadata }) => metadata.uid !== uid);
}
