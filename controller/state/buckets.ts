import { type FlowRule, outputOf } from "../../resources/flow-rule.ts";
import { instanceIdOf, isCommitted, type NetworkFunction, parseBuckets } from "../../resources/network-function.ts";
import { parseNamedPort } from "../../resources/port.ts";
import { qualified } from "../../resources/resource.ts";
import { defineIndex, type Fleet } from "./fleet.ts";
import { rulesTo } from "./indexes.ts";

/* Who owns the hash buckets of a stateful function. reconcilers/transfers/ decides that, and describes the terms. */

const heirs = defineIndex("NetworkFunction", ({ metadata: { namespace }, status: { transfer } }) =>
  transfer ? [qualified({ name: transfer.donor, namespace })] : [],
);

/** Whether an NF has state that flows rely on. A donor does until its transfer is done, and an heir from the commit. */
export function isOwner(nf: NetworkFunction): boolean {
  return parseBuckets(nf.status.buckets) !== 0n || isCommitted(nf);
}

/** The NF that is taking over from this one. A donor has one heir at a time. */
export function heirOf(fleet: Fleet, nf: NetworkFunction): NetworkFunction | undefined {
  return isOwner(nf) ? fleet.lookup(heirs, qualified(nf.metadata))[0] : undefined;
}

/** The buckets that rules are to send to an NF. Those of a committed transfer count as the heir's. */
export function steeredTo(fleet: Fleet, nf: NetworkFunction): bigint {
  const committedTo = (heir: NetworkFunction | undefined): bigint =>
    heir && isCommitted(heir) ? parseBuckets(heir.status.transfer?.buckets) : 0n;
  return (parseBuckets(nf.status.buckets) & ~committedTo(heirOf(fleet, nf))) | committedTo(nf);
}

/** Whether a rule's output is the replica's own name. Such a rule sends it every flow, whoever owns the buckets. */
export function namesReplica({ spec }: FlowRule, { metadata }: NetworkFunction): boolean {
  const output = outputOf(spec.actions);
  return output !== undefined && parseNamedPort(output).name === metadata.name;
}

/** The rules that have a path to a replica, and that follow its buckets to their next owner. */
export function rulesFollowing(fleet: Fleet, replica: NetworkFunction): FlowRule[] {
  return fleet.lookup(rulesTo, instanceIdOf(replica)).filter((rule) => !namesReplica(rule, replica));
}
