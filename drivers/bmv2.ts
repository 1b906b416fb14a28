import { parseBmv2Json } from "../bmv2/json/parse.ts";
import { validatePipeline } from "../bmv2/json/validate.ts";
import { guardVarbitCopies } from "../bmv2/link/varbits.ts";
import { fabricProgram } from "../p4/builtins.ts";
import { PACKING_WORDS, packingOf } from "../p4/tofino-packing.ts";
import type { Driver } from "./driver.ts";

/** `simple_switch_grpc`, and the embedded switch. */
export const bmv2: Driver = {
  arch: "v1model",
  shares: true,
  stages: true,
  keepsOrder: true,
  leaksReplication: true,
  stallsWhenPortIsDown: true,
  registers: "channel",
  firstDeviceId: 0n,
  limits: { lacksStrings: true },
  refuses({ deviceConfig }) {
    const { kind } = packingOf(deviceConfig);
    if (kind === "json") return undefined;
    return {
      why: `cannot load a program that ${PACKING_WORDS[kind]}`,
      remedy: "give p4File the JSON that p4c-bm2-ss writes",
    };
  },
  pack({ p4info, deviceConfig }) {
    const json = parseBmv2Json(deviceConfig);
    // BMv2 accepts a broken pipeline, and then crashes.
    validatePipeline(json, p4info);
    guardVarbitCopies(json);
    return { p4info, deviceConfig: Buffer.from(JSON.stringify(json)) };
  },
  // With empty tables, the fabric drops every frame.
  idle: fabricProgram,
};
