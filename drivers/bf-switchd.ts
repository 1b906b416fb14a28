import { invalid } from "../base/fleet-error.ts";
import type { Driver } from "./driver.ts";
import { describePacking, isJsonObject, lengthPrefixedFields } from "./tofino-packing.ts";

/** bf_switchd's own P4Runtime server, on Tofino. Written from public sources: no device has run it. */
export const bfSwitchd: Driver = {
  arch: "tna",
  shares: false,
  // The chip's reconfiguration starts at SAVE, so staging would only lengthen the outage.
  stages: false,
  keepsOrder: false,
  leaksReplication: false,
  firstDeviceId: 0n,
  pack({ p4info, deviceConfig }) {
    const [name, binary, context, ...more] = lengthPrefixedFields(deviceConfig) ?? [];
    if (!name?.length || !binary?.length || !context || !isJsonObject(context)) {
      const found = name ? "has its parts missing or out of order" : describePacking(deviceConfig);
      throw invalid(
        `the program ${found}, and bf_switchd takes its name, tofino.bin and context.json, ` +
          "each after a 32-bit little-endian length; pack it as p4runtime-shell's tofino.py does",
      );
    }
    // Some versions read on for a fourth field, past the end of the buffer if there is none.
    return { p4info, deviceConfig: more.length > 0 ? deviceConfig : Buffer.concat([deviceConfig, Buffer.alloc(4)]) };
  },
};
