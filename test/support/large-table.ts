import { clone } from "@bufbuild/protobuf";
import { findObject } from "../../p4/p4info/lookup.ts";
import { digestOf, packProgram } from "../../p4/program.ts";
import { P4InfoSchema } from "../../proto/gen/p4/config/v1/p4info_pb.ts";
import { testProgram } from "../agent/assignments.ts";

/** matching.p4, with room for `size` entries in its table `prefixes`. */
export function withLargeTable(size: number) {
  const small = testProgram("matching");
  const p4info = clone(P4InfoSchema, small.p4info);
  const table = findObject(p4info.tables, "prefixes", "table");
  table.size = BigInt(size);
  const json = JSON.parse(Buffer.from(small.deviceConfig).toString());
  json.pipelines[0].tables.find(({ name }) => name === table.preamble.name).max_size = size;
  const packed = packProgram({ p4info, deviceConfig: Buffer.from(JSON.stringify(json)) });
  return { p4info, packed, p4File: `matching.json@${digestOf(packed)}` };
}

export const prefixEntry = (address: number, verdict = address % 200) => ({
  match: { address: `${address}/128`, nibble: 1 },
  action: { name: "answer", parameters: { verdict } },
});

/** A frame that `prefixes` looks up. Its verdict comes back in the second byte. */
export function prefixQuery(address: number): Buffer {
  const frame = Buffer.alloc(60);
  frame.set([1, 0, 0x10]);
  frame.writeUInt32BE(address, 16);
  return frame;
}
