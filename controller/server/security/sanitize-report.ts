import { invalid } from "../../../base/fleet-error.ts";
import { FEATURES } from "../../../p4/registers/limits.ts";
import type { Description, ReportRequest } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { NAME_PATTERN } from "../../../resources/resource.ts";
import type { Session } from "../agents/session.ts";

/** Matches a name, with its namespace if it has one. Matching bare words too keeps the search linear. */
const NAME = new RegExp(`${NAME_PATTERN}(?:/${NAME_PATTERN})?`, "g");
/** Matches the name of a table, action or field in a linked pipeline, which starts with its resident's slot. */
const LINKED_NAME = /(?<![\w.])slot(\d+)\.[\w.$[\]]*/g;

/**
 * Refuses a report that would harm other targets, and edits in place what it says of each NF. That text goes into
 * conditions and Events which the NF's tenant reads, so it must name neither the switch's address nor a neighbour.
 */
export function sanitizeReport({ description, health, residents, notices }: ReportRequest, session: Session): void {
  const { capacity = {} } = description ?? {};
  for (const [key, amount] of Object.entries(capacity)) {
    if (amount >= 0 && amount < Infinity) continue;
    throw invalid(`the capacity of ${session.target} has ${amount} ${key}; give its agent a number of 0 or more`);
  }
  // A feature that this controller does not know is of no use to it, and is not stored.
  if (description) description.features = FEATURES.filter((each) => description.features.includes(each));

  for (const resident of residents) {
    const { uid, error, transfer } = resident;
    if (error) resident.error = forTenant(session, description, uid, error);
    for (const part of transfer ? [transfer, ...transfer.checkpoints] : [])
      if (part.error) part.error = forTenant(session, description, uid, part.error);
  }
  for (const notice of notices) {
    if (notice.uid) notice.message = forTenant(session, description, notice.uid, notice.message);
  }
  // Every tenant can read a target's conditions. The agent's log has the whole text.
  if (health) health.message = health.message.replace(LINKED_NAME, "(a name in slot $1)");
}

/** What an agent says of the resident `uid`, without the switch's address, and anything of other tenants' NFs. */
export function forTenant(session: Session, description: Description | undefined, uid: string, text: string): string {
  const assigned = session.wanted?.assignment.residents ?? [];
  const [namespace] = assigned.find((each) => each.uid === uid)?.name?.split("/") ?? [];
  const isForeign = (name: string): boolean =>
    !name.startsWith(`${namespace}/`) && assigned.some((each) => each.name === name);
  const isOwnSlot = (slot: string | undefined): boolean =>
    assigned.some((each) => `${each.slot}` === slot && each.name?.startsWith(`${namespace}/`));
  // What a switch says about one name may go on to quote the program around it, so none of it is passed on.
  if ([...text.matchAll(LINKED_NAME)].some(([, slot]) => !isOwnSlot(slot)))
    return `${session.target} refused a change over another tenant's NF; ask an admin, who has the reason in its agent's log`;
  const discreet = text.replace(NAME, (name) => (isForeign(name) ? "another tenant's NF" : name));
  return description?.switchAddress ? discreet.replaceAll(description.switchAddress, session.target) : discreet;
}
