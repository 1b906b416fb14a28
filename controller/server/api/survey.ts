import { FABRIC_SLOT } from "../../../p4/fabric/constants.ts";
import { digestOf } from "../../../p4/program.ts";
import type { Endpoint } from "../../../resources/endpoint.ts";
import { branchesOf, type FlowRule } from "../../../resources/flow-rule.ts";
import type { Link } from "../../../resources/link.ts";
import { instanceIdOf, type NetworkFunction } from "../../../resources/network-function.ts";
import type { Mode, PortFault } from "../../../resources/p4-target.ts";
import { parseSwitchPort } from "../../../resources/port.ts";
import { notFound, qualified } from "../../../resources/resource.ts";
import { type Desired, desiredState } from "../../reconcilers/steering/assignment.ts";
import type { Fleet } from "../../state/fleet.ts";
import { endpointsAt, linksAt, residents, rulesFrom, rulesOn } from "../../state/indexes.ts";
import { liveMode } from "../../state/topology.ts";
import type { Session } from "../agents/session.ts";

/** The resources that give names to an Assignment's numbers, for `trace`. */
export interface Legend {
  /** Absent while no agent has registered the target, and once its switch is lost. */
  readonly mode?: Mode | undefined;
  /** Whether the agent has confirmed that the switch holds its latest Assignment. */
  readonly isConfirmed: boolean;
  /** The controller's time, by which residents and rules expire. A controller of the first release does not say. */
  readonly nowMs?: number;
  readonly portFaults?: readonly PortFault[] | undefined;
  readonly links: readonly Link[];
  readonly endpoints: readonly Endpoint[];
  readonly functions: readonly NetworkFunction[];
  /** The rules that are on the target, and those that would be if they were active. */
  readonly rules: readonly FlowRule[];
  /** The names of the NFs whose client-written entries are missing, because their agent did not give them. */
  readonly unread?: readonly string[];
}

type Survey = Desired & { readonly legend: Legend };

/**
 * One namespace's share of a target's desired state. No reference crosses namespaces, so that is all that
 * its packets can meet. It leaves out the residents that the agent has cut off for an error.
 */
export function survey(
  fleet: Fleet,
  { target, namespace }: { target: string; namespace: string },
  session: Session | undefined,
): Survey {
  if (!fleet.get("P4Target", target)) throw notFound({ kind: "P4Target", name: target });
  const isOwn = ({ metadata }: Endpoint | FlowRule | NetworkFunction): boolean => metadata.namespace === namespace;
  const allEndpoints = fleet.lookup(endpointsAt, target);
  const endpoints = allEndpoints.filter(isOwn);
  const functions = fleet.lookup(residents, target).filter(isOwn);
  const leaving = [...endpoints, ...functions].flatMap(({ metadata }) => fleet.lookup(rulesFrom, qualified(metadata)));
  const rules = [...new Set([...fleet.lookup(rulesOn, target).filter(isOwn), ...leaving])];

  const uids = new Set([...functions.map(instanceIdOf), ...rules.map(({ metadata }) => metadata.uid)]);
  for (const { uid, error } of session?.report?.residents ?? []) if (error) uids.delete(uid);
  const paths = new Set(
    rules.flatMap(({ status }) => branchesOf(status).flatMap(({ legs }) => legs.map(({ path }) => path))),
  );
  const foreignPorts = allEndpoints.filter((each) => !isOwn(each)).map(({ spec }) => parseSwitchPort(spec.port).port);

  const { assignment, blobs } = desiredState(fleet, target);
  const own = assignment.residents.filter(({ uid = "" }) => uids.has(uid));
  const slots = new Set([FABRIC_SLOT, ...own.map(({ slot }) => slot)]);
  const digests = new Set(own.flatMap(({ program, entries = [] }) => [program, ...entries]));
  return {
    assignment: {
      residents: own,
      endpointPorts: assignment.endpointPorts.filter((port) => !foreignPorts.includes(port)),
      rules: assignment.rules.filter(({ uid = "", slot }) => uids.has(uid) && slots.has(slot)),
      arrivals: assignment.arrivals.filter(({ shim }) => paths.has(shim?.path ?? 0)),
    },
    blobs: new Map([...blobs].filter(([digest]) => digests.has(digest))),
    legend: {
      mode: liveMode(fleet, target),
      isConfirmed: session?.isUpToDate ?? false,
      nowMs: fleet.now,
      portFaults: fleet.get("P4Target", target)?.status.portFaults,
      links: fleet.lookup(linksAt, target),
      endpoints,
      functions,
      rules,
    },
  };
}

/** Adds to each resident's entries what its own controller has written, which only its agent knows. */
export async function withWritten(
  { assignment, blobs, legend }: Survey,
  session: Session | undefined,
): Promise<Survey> {
  const [allBlobs, unread] = [new Map(blobs), [] as string[]];
  const complete = async (resident: Survey["assignment"]["residents"][number]): Promise<typeof resident> => {
    const nf = legend.functions.find((each) => instanceIdOf(each) === resident.uid);
    if (!nf?.status.written) return resident;
    const answer = await session?.ask(instanceIdOf(nf), { case: "readWritten", value: true }).catch(() => undefined);
    if (!answer) {
      unread.push(nf.metadata.name);
      return resident;
    }
    const digest = digestOf(answer.entities);
    allBlobs.set(digest, answer.entities);
    return { ...resident, entries: [...(resident.entries ?? []), digest] };
  };
  const residents = await Promise.all(assignment.residents.map(complete));
  return {
    assignment: { ...assignment, residents },
    blobs: allBlobs,
    legend: unread.length > 0 ? { ...legend, unread } : legend,
  };
}
