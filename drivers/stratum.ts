import { invalid } from "../base/fleet-error.ts";
import type { Driver } from "./driver.ts";
import { describePacking, isBfPipelineConfig } from "./tofino-packing.ts";

/** Stratum on Tofino. Written from its source: no device has run it. */
export const stratum: Driver = {
  arch: "tna",
  shares: false,
  // SAVE only stores the pipeline, and COMMIT initialises the chip anew.
  stages: false,
  keepsOrder: false,
  leaksReplication: false,
  registers: "p4runtime",
  firstDeviceId: 1n,
  pack(program) {
    if (isBfPipelineConfig(program.deviceConfig)) return program;
    throw invalid(
      `the program ${describePacking(program.deviceConfig)}, and Stratum takes a BfPipelineConfig; ` +
        "pack its name, bfrt.json, context.json and tofino.bin into one",
    );
  },
};
