import { link } from "../../../bmv2/link/link.ts";
import { builtinProgram } from "../../../p4/builtins.ts";
import type { EntriesConfig } from "../../../p4/entries/config.ts";
import { FIRST_RULE_CELL } from "../../../p4/fabric/constants.ts";

/** The fabric with `length` wires linked in, and the entries that take port 1 through them all to port 2. */
export function linkedChain(length: number) {
  const slots = Array.from({ length }, (_, index) => index + 1);
  const cell = FIRST_RULE_CELL;
  const onward = (slot) =>
    slot < length
      ? { name: "hand_over", parameters: { cell, slot: slot + 1, port: 1 } }
      : { name: "deliver", parameters: { cell, port: 2, max_bytes: 65_535 } };
  const entries: EntriesConfig = {
    tables: {
      "FabricIngress.ports": { entries: [{ match: { port: 1 }, action: "endpoint" }] },
      "FabricIngress.rules": { entries: [{ match: { slot: 0, port: 1 }, priority: 1, action: onward(0) }] },
      "FabricIngress.exits": { entries: slots.map((slot) => ({ match: { slot, port: 2 }, action: onward(slot) })) },
    },
  };
  return { program: link(new Map(slots.map((slot) => [slot, builtinProgram("builtin:wire")]))), entries };
}

/** Ethernet, IPv4 and UDP, 60 bytes in all. */
export const UDP_FRAME = `020000000002 020000000001 0800 4500002e000100004011 66bc 0a000001 0a000002 04d2 0035 001a 0000 ${"ab".repeat(18)}`;
