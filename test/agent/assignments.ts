import { readFileSync } from "node:fs";
import { packagePath } from "../../base/package-path.ts";
import { builtinProgram } from "../../p4/builtins.ts";
import { toBytes } from "../../p4/bytes.ts";
import type { EntriesConfig } from "../../p4/entries/config.ts";
import { encodeEntries, packEntities } from "../../p4/entries/encode.ts";
import { readP4Info } from "../../p4/p4info/read.ts";
import { digestOf, type Program, packProgram } from "../../p4/program.ts";

/* Short ways to write Assignments and frames. */

/** Everything that an Assignment made here names. */
export const BLOBS = new Map<string, Uint8Array>();

export function blob(content: Uint8Array): string {
  BLOBS.set(digestOf(content), content);
  return digestOf(content);
}

export const WIRE = builtinProgram("builtin:wire");
export const FIREWALL = builtinProgram("builtin:firewall");

export function testProgram(name: string): Program {
  const read = (suffix: string) => readFileSync(packagePath("test", "programs", "compiled", name + suffix));
  return { p4info: readP4Info(read(".p4info.txtpb")), deviceConfig: read(".json") };
}

export function resident(uid: string, slot: number, program: Program, config?: EntriesConfig, ports = [1, 2]) {
  const entries = config ? [blob(packEntities(encodeEntries(program.p4info, config)))] : [];
  return { uid, name: `default/${uid}`, slot, program: blob(packProgram(program)), entries, ports };
}

export const denying = (...ports: number[]): EntriesConfig => ({
  tables: { acl: { entries: ports.map((dstPort) => ({ match: { dstPort }, priority: 1, action: "deny" })) } },
});

export const deliver = (port: number) => ({ to: { case: "deliver" as const, value: port } });
export const handOver = (slot: number, port: number) => ({ to: { case: "handOver" as const, value: { slot, port } } });
export const send = (shim: { link: number; path: number; slot?: number; port?: number }) => ({
  to: { case: "send" as const, value: shim },
});
type Hop = ReturnType<typeof deliver | typeof handOver | typeof send>;

export function rule(uid: string, [slot, port]: [number, number], ...hops: Hop[]) {
  return { uid, slot, port, priority: 1, legs: hops.map((hop, at) => ({ replica: `replica-${at}`, hop })) };
}

export const toPort = (port: number) => [{ field: "tpDst", value: toBytes(BigInt(port)), mask: toBytes(0xffffn) }];

/** From Endpoint port 1, through each resident from its port 1 to its `out`, to Endpoint port 2. */
export function chain(residents: ReturnType<typeof resident>[], out = 2) {
  const rules = [{ uid: "in", slot: 0 }, ...residents].map(({ uid, slot }, at) => {
    const next = residents[at];
    return rule(`from-${uid}`, [slot, slot === 0 ? 1 : out], next ? handOver(next.slot, 1) : deliver(2));
  });
  return { residents, endpointPorts: [1, 2, 3, 4], rules };
}

export const hex = (text: string): Buffer => Buffer.from(text.replaceAll(" ", ""), "hex");
const word = (value: number): string => value.toString(16).padStart(4, "0");

/** A UDP frame of 60 bytes, from 10.0.0.1 to 10.0.0.2 unless it is a reply. */
export function udp(dstPort: number, srcPort = 1234, { isReply = false } = {}): Buffer {
  const hosts = isReply ? "0a000002 0a000001" : "0a000001 0a000002";
  return hex(
    `020000000002 020000000001 0800 4500002e 00010000 401166bc ${hosts} ${word(srcPort)} ${word(dstPort)} 001a 0000 ${"ab".repeat(18)}`,
  );
}

export const dstPortOf = (frame: Buffer): number => frame.readUInt16BE(36);
export const srcPortOf = (frame: Buffer): number => frame.readUInt16BE(34);
