import { validatePipeline } from "../../bmv2/json/validate.ts";
import { readOnce } from "../../bmv2/link/read-once.ts";
import { fabricProgram } from "../../p4/library.ts";
import type { Driver } from "./driver.ts";

/** `simple_switch_grpc`, and the embedded switch. */
export const bmv2: Driver = {
  arch: "v1model",
  shares: true,
  stages: true,
  leaksReplication: true,
  firstDeviceId: 0n,
  pack(program) {
    // BMv2 accepts a broken pipeline, and then crashes.
    validatePipeline(readOnce(program.deviceConfig), program.p4info);
    return program;
  },
  // With empty tables, the fabric drops every frame.
  idle: fabricProgram,
};
