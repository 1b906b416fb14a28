import { hash } from "node:crypto";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { invalid } from "../base/fleet-error.ts";
import type { P4Info } from "../proto/gen/p4/config/v1/p4info_pb.ts";
import { ForwardingPipelineConfigSchema } from "../proto/gen/p4/v1/p4runtime_pb.ts";

/** A compiled P4 program, for any target. */
export interface Program {
  readonly p4info: P4Info;
  /** BMv2's JSON, or another target's opaque bytes. */
  readonly deviceConfig: Uint8Array;
}

/** The form in which a program is stored and sent: P4Runtime's own ForwardingPipelineConfig. */
export function packProgram({ p4info, deviceConfig }: Program): Uint8Array {
  const config = create(ForwardingPipelineConfigSchema, { p4info, p4DeviceConfig: deviceConfig });
  return toBinary(ForwardingPipelineConfigSchema, config);
}

export function unpackProgram(bytes: Uint8Array): Program {
  try {
    const { p4info, p4DeviceConfig } = fromBinary(ForwardingPipelineConfigSchema, bytes);
    if (p4info) return { p4info, deviceConfig: p4DeviceConfig };
  } catch {
    // Refused below, like a message that parses and lacks its P4Info.
  }
  throw invalid("a program must be a ForwardingPipelineConfig with a P4Info");
}

/** The name by which stored bytes are known. */
export function digestOf(bytes: Uint8Array | string): string {
  return `sha256:${hash("sha256", bytes)}`;
}

export function isDigest(text: string): boolean {
  return /^sha256:[0-9a-f]{64}$/.test(text);
}
