import { FleetError, invalid, within } from "../../../base/fleet-error.ts";
import { same } from "../../../base/same.ts";
import { suggest } from "../../../base/suggest.ts";
import { REWRITING_BUILTINS } from "../../../p4/builtins.ts";
import { LAST_PORT } from "../../../p4/fabric/constants.ts";
import type { NetworkFunctionSpec } from "../../../resources/network-function.ts";
import type { Labels, Metadata } from "../../../resources/resource.ts";
import type { ScalingPolicy } from "../../../resources/scaling-policy.ts";
import { formatRequirement, meets, requirementsOf } from "../../../resources/selector.ts";
import { BY_TARGET, domainOf } from "../../../resources/spread.ts";
import { parseWorkloadType, TYPE_ANNOTATION, writtenTypes } from "../../../resources/workload-types.ts";
import { COMMON_RESOURCES } from "../../scheduler/framework.ts";
import { activePolicy, settingsFor } from "../../scheduler/policy.ts";
import { factsOf } from "../../scheduler/target-info.ts";
import { entriesFor } from "../../state/entries.ts";
import type { Fleet } from "../../state/fleet.ts";
import type { Context } from "./admission.ts";
import { checkDriversOfSpec } from "./check-drivers.ts";
import { checkSelection } from "./check-selection.ts";

/**
 * Checks the spec of an NF, or of a template for NFs. A refusal points into the spec. Policies apply to later
 * placements, so they do not deny a spec that is the same as the `previous` one.
 */
export function checkFunction(
  { name, namespace = "" }: Pick<Metadata, "name" | "namespace">,
  spec: NetworkFunctionSpec,
  context: Context,
  previous?: NetworkFunctionSpec,
): void {
  const { fleet, warn } = context;
  if (!same(spec, previous)) checkTenantRules(fleet, namespace, spec);
  const program = within(["p4File"], () => fleet.programs.resolve(spec.p4File));
  if (spec.p4Info !== undefined) throw invalid(`${spec.p4File} has its P4Info already; remove this`, ["p4Info"]);
  if (program.obstacles.length > 0) {
    warn(`${name} needs a Dedicated target, because ${program.obstacles.join(", and ")}`);
  } else {
    for (const [port, number] of Object.entries(spec.ports)) {
      if (number > LAST_PORT) throw invalid(`v1model's ports end at ${LAST_PORT}; use a lower number`, ["ports", port]);
    }
  }

  if (REWRITING_BUILTINS.includes(spec.p4File) && spec.rewrites === undefined) {
    warn(`${name} runs ${spec.p4File}, whose replies go astray between replicas; set rewrites: true`);
  }
  for (const key of Object.keys(spec.resources?.requests ?? {})) {
    if (COMMON_RESOURCES.includes(key)) continue;
    if (fleet.list("P4Target").some(({ status }) => Object.hasOwn(status.allocatable ?? {}, key))) continue;
    warn(`no target lists ${key}, so requesting it limits nothing; ${suggest(key, COMMON_RESOURCES)}`);
  }
  checkSelection(name, spec, context);

  if (!same(spec, previous)) checkDriversOfSpec(fleet, namespace, spec);
  if (!spec.configRef) return;
  const config = spec.configRef.name;
  const [owner] = fleet.get("NetworkFunctionConfig", config, namespace)?.metadata.ownerReferences ?? [];
  if (owner) throw invalid(`config ${config} goes when a rollout is over; name ${owner.name} instead`, ["configRef"]);
  const entries = entriesFor(fleet, program.digest, namespace, config);
  if (!entries) warn(`there is no NetworkFunctionConfig called ${config} yet, so ${name} waits for it`);
  if (entries instanceof FleetError) {
    const misfit = `config ${config} does not fit ${spec.p4File}: at ${entries.path.join(".")}, ${entries.message}`;
    throw invalid(previous ? `${misfit}. To change both, apply them together` : misfit, ["configRef"]);
  }
}

/** Checks the annotations of an NF, or of a template for NFs. A refusal points into what has them. */
export function checkAnnotations(annotations: Labels | undefined): void {
  within(["annotations", TYPE_ANNOTATION], () => writtenTypes(annotations).forEach(parseWorkloadType));
}

/** Refuses an NF that asks for another class or zone than its tenant is bound to. */
function checkTenantRules(fleet: Fleet, namespace: string, spec: NetworkFunctionSpec): void {
  for (const { key, value, policy } of settingsFor(activePolicy(fleet), namespace, "label")) {
    const denied = (problem: string, field: string): FleetError =>
      new FleetError(
        "permission_denied",
        `permission denied: policy ${policy} keeps ${namespace} in ${key} ${value} at this time, and ${problem}; ` +
          "remove that, or ask an admin",
        [field],
      );
    const unmet = requirementsOf(spec.targetSelector).find(
      (each) => each.key === key && !meets({ [key]: value }, each),
    );
    if (unmet) throw denied(`this asks for ${formatRequirement(unmet)}`, "targetSelector");
    const named = spec.targetName === undefined ? undefined : fleet.get("P4Target", spec.targetName);
    if (named && named.metadata.labels?.[key] !== value) throw denied(`${spec.targetName} is outside it`, "targetName");
  }
}

/** `name` is that of the Deployment which the policy scales. */
export function checkScalable(name: string, { rewrites }: NetworkFunctionSpec, policy: ScalingPolicy): void {
  if (!rewrites || policy.spec.maxInstances <= 1) return;
  throw invalid(
    `${name} rewrites addresses or ports, which allows one replica only; ` +
      `lower maxInstances of ScalingPolicy ${policy.metadata.name} to 1`,
  );
}

/** Warns of a `spreadBy` that names a label which targets lack. They may be labelled later, so that is no refusal. */
export function checkSpread(name: string, by: string | undefined, { fleet, warn }: Context): void {
  if (by === undefined || by === BY_TARGET) return;
  const targets = fleet.list("P4Target").map(factsOf);
  if (targets.some((target) => domainOf(by, target) !== undefined)) return;
  const known = new Set([BY_TARGET, ...targets.flatMap(({ labels }) => Object.keys(labels))]);
  warn(
    `${name} is spread by the label ${by}, which no target has, so its new replicas wait for one; ${suggest(by, [...known])}`,
  );
}
