import type { MessageInitShape } from "@bufbuild/protobuf";
import { fromBytes, toBytes } from "../../../p4/bytes.ts";
import { nameOf } from "../../../p4/p4info/lookup.ts";
import type { P4Info } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { PacketInSchema, PacketOut } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { appendBits, readBits } from "../datapath/bits.ts";

/** Converts between a frame on the CPU port and its P4Runtime message. What does not fit its header gives undefined. */
export interface PacketIo {
  toPacketIn(frame: Uint8Array): MessageInitShape<typeof PacketInSchema> | undefined;
  toFrame(packet: PacketOut): Uint8Array | undefined;
}

export function createPacketIo(p4info: P4Info): PacketIo {
  const [inward, outward] = [headerOf(p4info, "packet_in"), headerOf(p4info, "packet_out")];
  return {
    toPacketIn(frame) {
      if (frame.length < inward.bytes) return undefined;
      const metadata = inward.fields.map(({ id, offset, width }) => ({
        metadataId: id,
        value: toBytes(readBits(frame, offset, width)),
      }));
      return { metadata, payload: frame.subarray(inward.bytes) };
    },
    toFrame({ metadata, payload }) {
      const given = new Map(metadata.map(({ metadataId, value }) => [metadataId, fromBytes(value)]));
      const frame = new Uint8Array(outward.bytes + payload.length);
      for (const { id, offset, width } of outward.fields) {
        const value = given.get(id) ?? 0n;
        if (value >> BigInt(width) !== 0n) return undefined;
        appendBits(frame, offset, width, value);
        given.delete(id);
      }
      frame.set(payload, outward.bytes);
      return given.size === 0 ? frame : undefined;
    },
  };
}

/** A program with no such header gets its frames raw. */
function headerOf(p4info: P4Info, name: string) {
  let end = 0;
  const header = p4info.controllerPacketMetadata.findLast((each) => nameOf(each) === name);
  const fields = (header?.metadata ?? []).map(({ id, bitwidth: width }) => {
    end += width;
    return { id, offset: end - width, width };
  });
  return { fields, bytes: Math.ceil(end / 8) };
}
