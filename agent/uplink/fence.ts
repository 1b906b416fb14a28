import type { Assignment } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { Blocked } from "../blocked.ts";

/** Why `offered` may not replace `held`, if it may not. BMv2 does not fence old controllers, so the agent does. */
export function fence(held: Assignment | undefined, offered: Assignment): Blocked | undefined {
  if (!held) return undefined;
  if (offered.storeId !== held.storeId) {
    return new Blocked(
      "ForeignStore",
      `the switch was programmed from store ${held.storeId}, and the controller has store ${offered.storeId}; ` +
        "point the agent at the right controller, or start it with --overwrite to obey this one",
    );
  }
  if (offered.epoch > held.epoch || (offered.epoch === held.epoch && offered.generation >= held.generation))
    return undefined;
  return new Blocked(
    "StaleAssignment",
    `the controller is behind the agent, which holds generation ${held.generation} of epoch ${held.epoch}; ` +
      "if its store was put back from a copy of its files, start the agent with --overwrite",
  );
}
