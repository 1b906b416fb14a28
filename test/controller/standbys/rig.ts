import { conditionOf, isTrue } from "../../../resources/conditions.ts";
import { STATEFUL, StatefulFleet, THROUGH_FW } from "../transfers/stateful-fleet.ts";
import { deployment } from "../workloads/rig.ts";

export const DEPLOYMENT = "NetworkFunctionDeployment";

/** A stateful Deployment with one standby. */
export const fw = (options = {}) =>
  deployment("fw", { standby: 1, ...options, nf: { p4File: STATEFUL, ...options.nf } });

export async function running(workload, slots = { s1: 4, s2: 4, s3: 4 }, released = []) {
  const rig = new StatefulFleet(slots, released);
  await rig.apply(workload, workload.kind === "ServiceGraph" ? [] : THROUGH_FW);
  rig.startCounting();
  return rig;
}

export const standbys = (rig) => rig.nfs().filter((nf) => isTrue(nf, "Standby"));
export const actives = (rig) => rig.nfs().filter((nf) => !isTrue(nf, "Standby"));
export const targetOf = ({ status }) => status.placement?.target;
export const nameOf = ({ metadata }) => metadata.name;
export const reasons = (rig) => standbys(rig).map((nf) => conditionOf(nf, "Standby").reason);
export const messages = (rig, reason) => rig.events(reason).map(({ message }) => message);
