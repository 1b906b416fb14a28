import type { Assignment } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { Blocked } from "../blocked.ts";

/** Why `offered` may not replace `stored`, if it may not. BMv2 does not fence old controllers, so the agent does. */
export function fence(stored: Assignment | undefined, offered: Assignment): Blocked | undefined {
  if (!stored) return undefined;
  if (offered.storeId !== stored.storeId) {
    return new Blocked(
      "ForeignStore",
      `the switch was programmed from store ${stored.storeId}, and the controller has store ${offered.storeId}; ` +
        "point the agent at the right controller, or start it with --overwrite to obey this one",
    );
  }
  if (offered.epoch > stored.epoch || (offered.epoch === stored.epoch && offered.generation >= stored.generation))
    return undefined;
  return new Blocked(
    "StaleAssignment",
    `the controller is behind the agent, which holds generation ${stored.generation} of epoch ${stored.epoch}; ` +
      "if its store was put back from a copy of its files, start the agent with --overwrite",
  );
}
