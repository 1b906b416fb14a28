import { clone } from "@bufbuild/protobuf";
import { allOnes } from "../p4/bytes.ts";
import { allObjects } from "../p4/p4info/lookup.ts";
import { NAME_THE_BUILD, PACKING_WORDS, packingOf } from "../p4/tofino-packing.ts";
import { type P4Info, P4InfoSchema } from "../proto/gen/p4/config/v1/p4info_pb.ts";
import type { Driver } from "./driver.ts";

const MAX_NAME_BYTES = 100;
/** It reads on for a fourth field, past the end of the buffer if there is none. */
const NO_PIPELINE_NAME = new Uint8Array();

/**
 * bf_switchd's own P4Runtime server, on Tofino. Written from its sources: no device has run it. The .cpp files named
 * here are those of PI at commit 4546038, which the SDE pins, and the .c files are in the SDE's bf-drivers/src/pi.
 */
export const bfSwitchd: Driver = {
  arch: "tna",
  shares: false,
  // The chip's reconfiguration starts at SAVE, so staging would only lengthen the outage.
  stages: false,
  keepsOrder: false,
  leaksReplication: false,
  firstDeviceId: 0n,
  limits: {
    // pi_tables_imp.c
    maxPriority: 2 ** 24 - 1,
    // pi_act_prof_imp.c
    defaultGroupSize: 120,
    // device_mgr.cpp
    lacksRegisters: true,
    maxBurst: allOnes(32),
    // pre_clone_mgr.cpp
    maxCloneSessionId: 511,
  },
  dialect: {
    // common.cpp
    padsNumbers: true,
    // device_mgr.cpp
    resetsMetersToRed: true,
    forgets: ["metadata"],
    // pre_mc_mgr.cpp
    firstOwnGroupId: 2 ** 15,
    // pi_resource_specs.c keeps kilobits.
    byteMeterStep: 125n,
    // pi_tables_imp.c, where an optional field fails an assertion.
    optionalAsTernary: true,
    // pi_meter_imp.c
    cannotRead: ["meterEntry"],
  },
  refuses({ p4info, deviceConfig }) {
    const packing = packingOf(deviceConfig);
    if (packing.kind !== "build" && packing.kind !== "bf-switchd")
      return { why: `cannot load a program that ${PACKING_WORDS[packing.kind]}`, remedy: NAME_THE_BUILD };
    // pi_imp.c
    if (packing.kind === "build" && packing.build.pipelines.length > 1)
      return { why: "cannot load a program with several pipelines", remedy: "run it on Stratum, or give it one" };
    // p4info_to_and_from_proto.cpp
    const odd = p4info.tables
      .flatMap(({ matchFields }) => matchFields)
      .find(({ match }) => match.case === "otherMatchType");
    return (
      odd && {
        why: `cannot load a program with the match kind ${odd.match.value}`,
        remedy: `match ${odd.name} in another way`,
      }
    );
  },
  pack({ p4info, deviceConfig }) {
    const packing = packingOf(deviceConfig);
    if (packing.kind !== "build") {
      const isShort = packing.kind === "bf-switchd" && packing.fields.length === 3;
      return { p4info, deviceConfig: isShort ? lengthPrefixed([...packing.fields, NO_PIPELINE_NAME]) : deviceConfig };
    }
    const { name, pipelines } = packing.build;
    // The name becomes part of a file's.
    const fileName = Buffer.from(name.replace(/[^\w.-]/g, "_").slice(0, MAX_NAME_BYTES));
    const files = pipelines.flatMap(({ binary, context }) => [binary, context]);
    return {
      p4info: withoutPrefix(p4info, `${pipelines[0]?.name}.`),
      deviceConfig: lengthPrefixed([fileName, ...files, NO_PIPELINE_NAME]),
    };
  },
};

function lengthPrefixed(fields: readonly Uint8Array[]): Buffer {
  return Buffer.concat(
    fields.flatMap((field) => {
      const length = Buffer.alloc(4);
      length.writeUInt32LE(field.length);
      return [length, field];
    }),
  );
}

/** It looks objects up in context.json, whose names lack the pipeline's. bf-p4c leaves that out only with the standard externs. */
function withoutPrefix(p4info: P4Info, prefix: string): P4Info {
  const copy = clone(P4InfoSchema, p4info);
  for (const { preamble } of allObjects(copy))
    if (preamble?.name.startsWith(prefix)) preamble.name = preamble.name.slice(prefix.length);
  return copy;
}
