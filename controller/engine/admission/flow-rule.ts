import { invalid, within } from "../../../base/fleet-error.ts";
import { same } from "../../../base/same.ts";
import { suggest } from "../../../base/suggest.ts";
import { outputOf } from "../../../resources/flow-rule.ts";
import { parseNamedPort, portNumber } from "../../../resources/port.ts";
import { portsNamed } from "../../state/functions.ts";
import { twinOf } from "../../state/sibling-rules.ts";
import type { Admission, Context } from "./admission.ts";

export const admitFlowRule: Admission<"FlowRule"> = {
  /** An edit starts `hardTimeout` again. Applying the same rule again does not, unless it has expired. */
  merge(next, previous) {
    if (!previous || (same(next.spec, previous.spec) && previous.status.phase !== "Expired")) return next;
    const phase = previous.status.phase === "Active" ? "Active" : "Pending";
    const lastLife = { expiresAt: undefined, countedAt: undefined, finalCounters: undefined };
    return { ...next, status: { ...next.status, phase, ...lastLife } };
  },

  check(rule, context) {
    const { metadata, spec } = rule;
    const output = outputOf(spec.actions);
    within(["spec", "ingressPort"], () => checkPort(spec.ingressPort, metadata.namespace, context));
    if (output) within(["spec", "actions"], () => checkPort(output, metadata.namespace, context));

    const twin = twinOf(context.fleet, rule);
    if (twin && !metadata.ownerReferences) {
      throw invalid(
        `FlowRule ${twin.metadata.name} takes the same packets from ${spec.ingressPort} at the same priority; ` +
          "give one of them a higher priority, or delete it",
        ["spec"],
      );
    }
  },
};

/** A port of something that does not exist yet is no mistake: the rule waits for it. */
function checkPort(text: string, namespace: string | undefined, { fleet, warn }: Context): void {
  const { name, port } = parseNamedPort(text);
  const ports = portsNamed(fleet, namespace ?? "", name);
  if (port === undefined) {
    if (fleet.get("Endpoint", name, namespace)) return;
    if (ports)
      throw invalid(`${name} is not an Endpoint; name one of its ports, such as ${name}:${Object.keys(ports)[0]}`);
    warn(`there is no Endpoint called ${name} yet, so rules that name it wait`);
  } else if (!ports) {
    if (fleet.get("Endpoint", name, namespace))
      throw invalid(`${name} is an Endpoint, which has no ports; write just ${name}`);
    warn(`there is no NF called ${name} yet, so rules that name it wait`);
  } else if (portNumber(ports, port) === undefined) {
    throw invalid(`${name} has no port ${port}; ${suggest(port, Object.keys(ports))}`);
  }
}
