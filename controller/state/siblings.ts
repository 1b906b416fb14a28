import type { FlowRule } from "../../resources/flow-rule.ts";
import { parseNamedPort, portNumber } from "../../resources/port.ts";
import { qualified } from "../../resources/resource.ts";
import type { Fleet } from "./fleet.ts";
import { functionNamed } from "./functions.ts";
import { rulesFrom } from "./indexes.ts";

/** The other rules that take packets from a rule's port, whether they write it by its name or by its number. */
export function siblingsOf(fleet: Fleet, rule: FlowRule): FlowRule[] {
  const { namespace, uid } = rule.metadata;
  const { name } = parseNamedPort(rule.spec.ingressPort);
  const ports = functionNamed(fleet, name, namespace)?.ports ?? {};
  const numberOf = ({ spec }: FlowRule): string | undefined => {
    const { port } = parseNamedPort(spec.ingressPort);
    return port && String(portNumber(ports, port) ?? port);
  };
  return fleet
    .lookup(rulesFrom, qualified({ name, namespace }))
    .filter((other) => other.metadata.uid !== uid && numberOf(other) === numberOf(rule));
}
