import { toBinary } from "@bufbuild/protobuf";
import { NAME_THE_BUILD, PACKING_WORDS, packingOf } from "../p4/tofino-packing.ts";
import { TofinoBuildSchema } from "../proto/gen/p4fleet/v1/tofino_pb.ts";
import type { Driver } from "./driver.ts";

/** Stratum on Tofino. Written from its source, whose files in stratum/hal/lib/barefoot are named here: no device has run it. */
export const stratum: Driver = {
  arch: "tna",
  shares: false,
  // SAVE only stores the pipeline, and COMMIT initialises the chip anew.
  stages: false,
  keepsOrder: false,
  leaksReplication: false,
  registers: "p4runtime",
  firstDeviceId: 1n,
  limits: {
    // utils.cc
    maxPriority: 2 ** 24 - 1,
    // bfrt_table_manager.cc. It passes a group's max_size on to the SDE, which refuses 0 and has 120 as its own default.
    lacksOptional: true,
    lacksWeights: true,
    lacksDirectMeters: true,
    defaultGroupSize: 120,
    // bfrt_pre_manager.cc
    maxCloneSessionId: 1015,
    clonesToOnePort: true,
  },
  dialect: {
    // bf_sde_wrapper.cc keeps kilobits, and reads every digest as configured, whether or not it is.
    byteMeterStep: 125n,
    cannotRead: ["digestEntry"],
    // bfrt_table_manager.cc
    optionalAsTernary: true,
    forgets: ["metadata", "idleTimeoutNs"],
  },
  refuses({ deviceConfig }) {
    const packing = packingOf(deviceConfig);
    if (packing.kind === "stratum") return undefined;
    if (packing.kind !== "build")
      return { why: `cannot load a program that ${PACKING_WORDS[packing.kind]}`, remedy: NAME_THE_BUILD };
    if (packing.build.bfrt.length > 0) return undefined;
    return { why: "cannot load a program that has no bfrt.json", remedy: "compile it for TNA, with --bf-rt-schema" };
  },
  pack(program) {
    const packing = packingOf(program.deviceConfig);
    if (packing.kind !== "build") return program;
    return { ...program, deviceConfig: toBinary(TofinoBuildSchema, { ...packing.build, chipFamily: "" }) };
  },
};
