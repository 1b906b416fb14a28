import { setTimeout } from "node:timers/promises";
import { FleetError, messageOf } from "../../../base/fleet-error.ts";
import { FABRIC_SLOT } from "../../../p4/fabric/constants.ts";
import type { PullStateRequest, StatePart } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { branchesOf, type Hop, type Path } from "../../../resources/flow-rule.ts";
import { instanceIdOf, type NetworkFunction, type Transfer } from "../../../resources/network-function.ts";
import { rulesFollowing } from "../../state/buckets.ts";
import type { Fleet } from "../../state/fleet.ts";
import { residents } from "../../state/indexes.ts";
import { carriesState } from "../../state/topology.ts";
import type { Dispatch } from "../agents/dispatch.ts";
import { forTenant } from "../security/sanitize-report.ts";

/** The first read of the largest registers that are carried takes about half of this. */
const READ_TIMEOUT_MS = 60_000;
const FLUSH_TIMEOUT_MS = 250;
/** No fabric runs on a Dedicated target, so the link into it cannot be flushed. */
const LAST_LINK_MS = 20;

/** A transfer's old paths are flushed once, however many parts its last read has. */
const flushes = new WeakMap<Transfer, Promise<unknown>>();

/**
 * Reads a part of a donor's state for the agent of `target`, which must host the heir of that very transfer. The part
 * passes from one call to the other, and touches neither the writer nor the store.
 */
export async function relayState(
  fleet: Fleet,
  dispatch: Dispatch,
  target: string,
  request: PullStateRequest,
): Promise<StatePart> {
  const { read } = request;
  const { transfer, donor } = transferFor(fleet, target, request);
  if (!read) throw new FleetError("invalid_argument", "PullState needs a read; upgrade the agent");
  if (read.exact) {
    if (transfer.stage !== "Flipped") {
      throw new FleetError("failed_precondition", "the rules have not flipped yet, so the state is not final");
    }
    const flush = flushes.get(transfer) ?? flushPathsTo(fleet, dispatch, donor);
    flushes.set(transfer, flush);
    await flush;
  }

  const source = donor.status.placement?.target ?? "";
  const session = dispatch.sessionOf(source);
  if (!session) throw new FleetError("unavailable", `${source} cannot be read: its agent is not connected`);
  const uid = instanceIdOf(donor);
  const { state } = await session.ask(uid, { case: "readState", value: read }, READ_TIMEOUT_MS).catch((error) => {
    // The heir's agent reports this text, and it ends up in a condition that the tenant reads.
    throw new FleetError("unavailable", forTenant(session, session.report?.description, uid, messageOf(error)));
  });
  if (!state) throw new FleetError("unavailable", `the agent of ${source} is too old to read registers`);
  // The transfer may have been called off during a long read.
  transferFor(fleet, target, request);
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

/** Resolves when every packet that was sent to the donor before the flip has reached it. It never rejects. */
function flushPathsTo(fleet: Fleet, dispatch: Dispatch, donor: NetworkFunction): Promise<unknown> {
  const paths = rulesFollowing(fleet, donor)
    .flatMap(({ status }) => branchesOf(status).flatMap(({ legs }) => legs))
    .filter(({ to }) => to.uid === instanceIdOf(donor));
  const distinct = new Map(paths.map((path) => [JSON.stringify(path.crossings), path]));

  const flushHop = async ({ to, in: port }: Hop): Promise<boolean> => {
    const session = carriesState(fleet, to) ? dispatch.sessionOf(to) : undefined;
    const answer = await session?.ask("", { case: "flushPort", value: port }, FLUSH_TIMEOUT_MS).catch(() => undefined);
    return answer?.done === true;
  };
  // The hops go in order, since a flush says nothing of packets that have yet to reach the switch before.
  const flushPath = async ({ crossings, to }: Path): Promise<void> => {
    for (const hop of crossings) if (!(await flushHop(hop))) return setTimeout(dispatch.drainMs);
    if (to.slot === FABRIC_SLOT) await setTimeout(LAST_LINK_MS);
  };
  return Promise.all([...distinct.values()].map(flushPath));
}
