import { setTimeout } from "node:timers/promises";
import { FleetError, messageOf } from "../../../base/fleet-error.ts";
import { FABRIC_SLOT } from "../../../p4/fabric/constants.ts";
import type { PullStateRequest, ReadState, StatePart } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { branchesOf, type Hop, type Path } from "../../../resources/flow-rule.ts";
import { instanceIdOf, type NetworkFunction, type Transfer } from "../../../resources/network-function.ts";
import { rulesFollowing } from "../../state/buckets.ts";
import type { Fleet } from "../../state/fleet.ts";
import { residents } from "../../state/indexes.ts";
import { knowsState } from "../../state/topology.ts";
import type { Dispatch } from "../agents/dispatch.ts";
import { forTenant } from "../security/sanitize-report.ts";

/** The first read of the largest registers that are carried takes about half of this. */
const READ_TIMEOUT_MS = 60_000;
const FLUSH_TIMEOUT_MS = 250;
/** No fabric runs on a Dedicated target, so the link into it cannot be flushed. */
const LAST_LINK_MS = 20;

/** A transfer's old paths are flushed once, however many parts its last read has. Until then they are kept here. */
const unflushed = new WeakMap<Transfer, readonly Path[]>();

/**
 * Reads a part of a donor's state for the agent of `target`, which must host the heir of that very transfer, or a standby
 * of that donor. The part passes from one call to the other, and touches neither the writer nor the store.
 */
export async function relayState(
  fleet: Fleet,
  dispatch: Dispatch,
  target: string,
  request: PullStateRequest,
): Promise<StatePart> {
  const { read } = request;
  if (!read) throw new FleetError("invalid_argument", "PullState needs a read; upgrade the agent");
  if (request.donor)
    return readDonor(dispatch, activeFor(fleet, target, request), { ...read, exact: false, counters: false });
  const { transfer, donor } = transferFor(fleet, target, request);
  if (read.exact) {
    if (transfer.stage !== "Flipped") {
      throw new FleetError("failed_precondition", "the rules have not flipped yet, so the state is not final");
    }
    const paths = unflushed.get(transfer) ?? pathsTo(fleet, donor);
    unflushed.set(transfer, paths);
    if (!(await flush(fleet, dispatch, paths))) {
      // The donor's switch may have stalled with packets at its ports. Waiting helps only once it is seen to run again.
      await readDonor(dispatch, donor, { ...read, exact: false, counters: false });
      if (!(await flush(fleet, dispatch, paths))) await setTimeout(dispatch.drainMs);
    }
    unflushed.set(transfer, []);
  }
  const state = await readDonor(dispatch, donor, read);
  // The transfer may have been called off during a long read.
  transferFor(fleet, target, request);
  return state;
}

async function readDonor(dispatch: Dispatch, donor: NetworkFunction, read: ReadState): Promise<StatePart> {
  const source = donor.status.placement?.target ?? "";
  const session = dispatch.sessionOf(source);
  if (!session) throw new FleetError("unavailable", `${source} cannot be read: its agent is not connected`);
  const uid = instanceIdOf(donor);
  const { state } = await session.ask(uid, { case: "readState", value: read }, READ_TIMEOUT_MS).catch((error) => {
    // The heir's agent reports this text, and it ends up in a condition that the tenant reads.
    throw new FleetError("unavailable", forTenant(session, session.report?.description, uid, messageOf(error)));
  });
  if (!state) throw new FleetError("unavailable", `the agent of ${source} is too old to read registers`);
  return state;
}

function transferFor(
  fleet: Fleet,
  target: string,
  { uid, transfer: id }: PullStateRequest,
): { transfer: Transfer; donor: NetworkFunction } {
  const heir = fleet.lookup(residents, target).find((nf) => instanceIdOf(nf) === uid);
  const transfer = heir?.status.transfer;
  const donor = transfer && fleet.get("NetworkFunction", transfer.donor, heir.metadata.namespace);
  if (donor && transfer.id === id) return { transfer, donor };
  throw new FleetError("not_found", `no resident of ${target} has that transfer`);
}

function activeFor(fleet: Fleet, target: string, { uid, donor }: PullStateRequest): NetworkFunction {
  const standby = fleet.lookup(residents, target).find((nf) => instanceIdOf(nf) === uid);
  const active = standby?.status.standby?.actives.find((each) => each.uid === donor);
  const replica = active && fleet.get("NetworkFunction", active.name, standby?.metadata.namespace);
  if (replica && instanceIdOf(replica) === donor) return replica;
  throw new FleetError("not_found", `no standby on ${target} stands in for that replica`);
}

function pathsTo(fleet: Fleet, donor: NetworkFunction): Path[] {
  const paths = rulesFollowing(fleet, donor)
    .flatMap(({ status }) => branchesOf(status).flatMap(({ legs }) => legs))
    .filter(({ to }) => to.uid === instanceIdOf(donor));
  return [...new Map(paths.map((path) => [JSON.stringify(path.crossings), path])).values()];
}

/** Resolves to whether every packet that was sent along these paths is known to have arrived. It never rejects. */
async function flush(fleet: Fleet, dispatch: Dispatch, paths: readonly Path[]): Promise<boolean> {
  const flushHop = async ({ to, in: port }: Hop): Promise<boolean> => {
    const session = knowsState(fleet, to) ? dispatch.sessionOf(to) : undefined;
    const answer = await session?.ask("", { case: "flushPort", value: port }, FLUSH_TIMEOUT_MS).catch(() => undefined);
    return answer?.done === true;
  };
  // The hops go in order, since a flush says nothing of packets that have yet to reach the switch before.
  const flushPath = async ({ crossings, to }: Path): Promise<boolean> => {
    for (const hop of crossings) if (!(await flushHop(hop))) return false;
    if (to.slot === FABRIC_SLOT) await setTimeout(LAST_LINK_MS);
    return true;
  };
  return (await Promise.all(paths.map(flushPath))).every(Boolean);
}
