import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { status } from "@grpc/grpc-js";
import { MatchField_MatchType as MatchType, MeterSpec_Unit } from "../../proto/gen/p4/config/v1/p4info_pb.ts";

/*
 * The rules of the two P4Runtime servers for Tofino, each with the file that it was read from. They follow those
 * sources and use nothing of our drivers. No device has confirmed them.
 */

export function demand(condition: unknown, details: string, code = status.INVALID_ARGUMENT): void {
  if (!condition) throw { code, details };
}

const MAX_PRIORITY = 2 ** 24 - 1;
const hasOptional = (table) => table.matchFields.some(({ match }) => match.value === MatchType.OPTIONAL);

/** Both keep a byte meter's numbers as whole kilobits: Stratum in bf_sde_wrapper.cc, the SDE in pi_resource_specs.c. */
function inKilobits({ cir, cburst, pir, pburst }, meter) {
  const kept = (bytes) =>
    meter.spec.unit === MeterSpec_Unit.BYTES ? ((BigInt.asUintN(64, bytes * 8n) / 1000n) * 1000n) / 8n : bytes;
  return { cir: kept(cir), cburst: kept(cburst), pir: kept(pir), pburst: kept(pburst) };
}

/** A message's fields by their numbers. It takes only length-delimited ones. */
function fieldsOf(bytes: Uint8Array): Buffer[][] {
  const [reader, fields] = [new BinaryReader(bytes), [[], [], [], [], []]];
  while (reader.pos < reader.len) {
    const [number, type] = reader.tag();
    demand(type === WireType.LengthDelimited && fields[number], "Unknown format for p4_device_config.");
    fields[number].push(Buffer.from(reader.bytes()));
  }
  return fields;
}

/** Stratum at f8f71301. The files are in stratum/hal/lib/barefoot, unless a folder is given. */
export const STRATUM = {
  // common/p4_service.cc saves the pipeline to a file, and pushes it again when it starts.
  keepsPipeline: true,
  // common/p4_service.cc
  refusesEmptyGet: true,
  // common/p4_service.cc, StreamChannel, reads an election id that is absent as 0.
  checkBid: (electionId) => demand(electionId !== 0n, "Invalid election ID."),
  // bf.proto, BfPipelineConfig
  unpack(deviceConfig) {
    const [, [name], [bfrt], profiles] = fieldsOf(deviceConfig);
    demand(name && bfrt && profiles.length > 0, "the pipeline config lacks a part");
    const pipelines = profiles.map(fieldsOf).map(([, [name], [context], [binary], [scope = []]]) => ({
      name: `${name}`,
      context: `${context}`,
      binary,
      scope: [...scope],
    }));
    return { name: `${name}`, bfrt: `${bfrt}`, pipelines };
  },
  // bf_sde_wrapper.cc pads what is short.
  checkBytes: (bytes, width) => demand(bytes.length > 0 && bytes.length <= width, "the value does not fit"),
  // bfrt_table_manager.cc, BuildTableKey and BuildTableData; utils.cc for the priority.
  keptEntry(entry, table) {
    demand(entry.isDefaultAction || !hasOptional(table), "Invalid or unsupported match key");
    demand(entry.priority <= MAX_PRIORITY, "'priority <= kMaxPriority' is false");
    demand(!entry.meterConfig, "Meter configs on TableEntries are not supported.", status.UNIMPLEMENTED);
    return { ...entry, metadata: undefined, idleTimeoutNs: undefined };
  },
  // bf_sde_wrapper.cc takes an id as an int, and sets a 32-bit field from its 64-bit widening.
  checkId: (id) => demand(id < 2 ** 31, "the id does not fit its field"),
  // bfrt_table_manager.cc, WriteActionProfileGroup, which passes max_size to the SDE as it is.
  groupSize({ members, maxSize }) {
    demand(
      members.every(({ weight }) => weight === 1),
      "Member weights greater than 1 are not supported.",
    );
    demand(maxSize > 0, "the SDE refuses a group of size 0");
    return maxSize;
  },
  // bfrt_table_manager.cc, WriteMeterEntry and ReadMeterEntry; bfrt_constants.h for the rate that counts as unset.
  keptRates(config, meter) {
    demand(!config || (config.cir >= 0n && config.pir >= config.cir), "Meter configuration is invalid");
    return config && config.cir < 1n << 38n ? inKilobits(config, meter) : undefined;
  },
  // bfrt_pre_manager.cc
  checkCloneSession({ sessionId, replicas }) {
    demand(sessionId <= 1015, "Invalid session id");
    demand(replicas.length === 1, "Multiple replicas are not supported");
    demand(replicas[0].portKind.value !== 0 && replicas[0].instance === 0, "Invalid egress port in Replica");
  },
  groupsBehind: () => [],
  // bfrt_node.cc
  unwritable: ["directMeterEntry"],
  unreadable: ["directMeterEntry"],
  // bf_sde_wrapper.cc, ReadDigests, lists a digest whether or not it is configured.
  unsetDigest: (digestId) => ({ digestId, config: {} }),
};

const ALL_ONES = { cir: -1n, cburst: -1n, pir: -1n, pburst: -1n };

/**
 * bf_switchd of open-p4studio. The .cpp files are those of PI at 4546038, in proto/frontend/src, and the .c files are
 * in pkgsrc/bf-drivers/src/pi.
 */
export const BF_SWITCHD = {
  keepsPipeline: false,
  // device_mgr.cpp, pipeline_config_get
  refusesEmptyGet: false,
  checkBid() {},
  // pi_imp.c, _pi_update_device_start, always reads a fourth length. PI's P4Info reader looks under no extern.
  unpack(deviceConfig, p4info) {
    let at = 0;
    const [name, binary, context] = Array.from({ length: 4 }, () => {
      demand(at + 4 <= deviceConfig.length, "it reads past the end of the device config", status.INTERNAL);
      const start = at + 4;
      at = start + deviceConfig.readUInt32LE(at);
      return deviceConfig.subarray(start, at);
    });
    demand(name.length <= 100 && !name.includes("/"), "Error in first phase of device update", status.UNKNOWN);
    // p4c's p4runtime_force_std.cpp, stripPipePrefix
    demand(
      p4info.tables.every(({ preamble }) => !preamble.name.startsWith("pipe.")),
      "a table is not in context.json",
    );
    return { name: `${name}`, pipelines: [{ context: `${context}`, binary }] };
  },
  // common.cpp, check_proto_bytestring
  checkBytes: (bytes, width) => demand(bytes.length === width, "Invalid bytestring format"),
  // pi_tables_imp.c, which gives an entry with no rates the highest. PI's TableEntry has no `metadata` yet.
  keptEntry(entry, table, meter) {
    demand(entry.isDefaultAction || !hasOptional(table), "build_key_and_mask: assertion failed", status.INTERNAL);
    demand(entry.priority <= MAX_PRIORITY, "Error when adding match entry to target", status.UNKNOWN);
    const meterConfig =
      meter && !entry.isDefaultAction ? this.keptRates(entry.meterConfig ?? ALL_ONES, meter) : undefined;
    return { ...entry, metadata: undefined, meterConfig };
  },
  checkId() {},
  // action_prof_mgr.cpp; pi_act_prof_imp.c takes 0 for 120, whatever the program has room for.
  groupSize: ({ maxSize }) => maxSize || 120,
  // device_mgr.cpp, meter_write, takes a config that is absent for one of zeros.
  keptRates(config = { cir: 0n, cburst: 0n, pir: 0n, pburst: 0n }, meter) {
    demand(config.cburst < 1n << 32n && config.pburst < 1n << 32n, "CBurst too large", status.UNIMPLEMENTED);
    return inKilobits(config, meter);
  },
  // pre_clone_mgr.cpp
  checkCloneSession: ({ sessionId }) => demand(sessionId < 512, "Clone session id out-of-range"),
  // pre_clone_mgr.cpp makes a multicast group for each session, and pre_mc_mgr.cpp reads it with the others.
  groupsBehind: ({ sessionId, replicas }) => [{ multicastGroupId: 2 ** 15 + sessionId, replicas }],
  // device_mgr.cpp for registers, and pi_meter_imp.c for meters.
  unwritable: ["registerEntry"],
  unreadable: ["registerEntry", "meterEntry"],
  // digest_mgr.cpp
  unsetDigest: () => demand(false, "Digest has no config", status.NOT_FOUND),
};
