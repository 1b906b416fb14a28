import type { MessageInitShape } from "@bufbuild/protobuf";
import { fromBytes, toBytes } from "../../../p4/bytes.ts";
import { nameOf } from "../../../p4/p4info/lookup.ts";
import type { P4Info } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import type { PacketInSchema, PacketOut } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { appendBits, readBits } from "../datapath/bits.ts";
import { demand } from "./protocol.ts";

/** Converts between a frame on the CPU port and its P4Runtime message. */
export interface PacketIo {
  /** Undefined for a frame that is shorter than its header. */
  toPacketIn(frame: Uint8Array): MessageInitShape<typeof PacketInSchema> | undefined;
  /** Throws a StatusError for metadata that does not fit its header. What is missing is 0. */
  toFrame(packet: PacketOut): Uint8Array;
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
        demand(value >> BigInt(width) === 0n, `metadata ${id} of a packet-out does not fit in ${width} bits`);
        appendBits(frame, offset, width, value);
        given.delete(id);
      }
      frame.set(payload, outward.bytes);
      demand(given.size === 0, `the packet_out header has no metadata with id ${[...given.keys()][0]}`);
      return frame;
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
