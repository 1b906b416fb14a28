import { create } from "@bufbuild/protobuf";
import { expect, onTestFinished } from "vitest";
import type { AgentOptions } from "../../agent/agent.ts";
import type { SwitchKind } from "../../bmv2/lab/local-switch.ts";
import { toBytes, toHex } from "../../p4/bytes.ts";
import { type Entity, StreamMessageRequestSchema } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { connect, createInbox } from "../bmv2/switch/rig.ts";
import { codesOf, entity, insert, wordsOf } from "../support/client-entities.ts";
import { deliver, handOver, resident, rule, testProgram } from "./assignments.ts";
import { startRig } from "./rig.ts";

/* A rig for test/programs/include/controlled.p4, with the test in the place of each NF's own controller. */

export const [CONTROLLED, RAW] = [testProgram("controlled"), testProgram("controlled-raw")];
const ORDERS = ["forward", "punt", "copy", "flood", "digest", "look up", "bare", "stray"] as const;

/** A frame of 20 bytes, or of 8 and a `tail`. */
export function asking(order: (typeof ORDERS)[number], { key = 0, cameFrom = 0, tail = Buffer.alloc(12, 0xab) } = {}) {
  const request = Buffer.from([ORDERS.indexOf(order), 1, 0, 0, 0, 0, 0, 0]);
  request.writeUInt16BE(cameFrom, 2);
  request.writeUInt32BE(key, 4);
  return Buffer.concat([request, tail]);
}

/** Its group 1 goes to port 2 and the CPU port, and its session 1 to the CPU port. */
export function controlled(uid: string, slot: number, program = CONTROLLED) {
  const cpuPort = program === RAW ? 510 : 255;
  const config = {
    multicastGroups: [{ id: 1, replicas: [2, cpuPort] }],
    cloneSessions: [{ id: 1, replicas: [cpuPort] }],
  };
  return { ...resident(uid, slot, program, config), cpuPort };
}

/** Ports 1 and 2 of the NF in slot 1 are the switch's 1 and 2, those of slot 2 are 3 and 4, and so on. */
export function sideBySide(...residents: ReturnType<typeof resident>[]) {
  return {
    residents,
    endpointPorts: residents.flatMap(({ slot }) => [2 * slot - 1, 2 * slot]),
    rules: residents.flatMap(({ uid, slot }) => [
      rule(`to-${uid}`, [0, 2 * slot - 1], handOver(slot, 1)),
      rule(`from-${uid}`, [slot, 2], deliver(2 * slot)),
    ]),
  };
}

const words = wordsOf(CONTROLLED);
export const DIGEST = words.id("sighting_t");

/** Each sample is sent at once, and not again until it is acknowledged. */
export const digestConfig = (): Entity =>
  entity("digestEntry", { digestId: DIGEST, config: { maxListSize: 1, ackTimeoutNs: 3_600_000_000_000n } });

export const flowEntry = (key: number, fields: object): Entity =>
  words.entry("flows", { match: { key }, action: { name: "forward", parameters: { port: 2 } } }, fields);

export const packetOut = (payload: Uint8Array, ...values: [id: number, value: number][]) =>
  create(StreamMessageRequestSchema, {
    update: {
      case: "packet",
      value: {
        payload,
        metadata: values.map(([metadataId, value]) => ({ metadataId, value: toBytes(BigInt(value)) })),
      },
    },
  });

export const digestAck = (digestId: number, listId: bigint) =>
  create(StreamMessageRequestSchema, { update: { case: "digestAck", value: { digestId, listId } } });

/** A packet-in's metadata and then its payload, in hex. */
export const shown = ({ metadata, payload }): string[] => [
  ...metadata.map(({ value }) => toHex(value)),
  toHex(payload),
];

export async function startControlled(
  kind: SwitchKind,
  mode: AgentOptions["mode"],
  options: Partial<AgentOptions> = {},
) {
  const rig = await startRig(kind, { mode, auditMs: 3_600_000, ...options });
  const bare = connect(rig.device.address);
  onTestFinished(bare.close);
  return {
    ...rig,
    /** The values of the messages that a resident's controller gets. */
    listen(uid: string) {
      const inbox = createInbox();
      const stop = rig.streams().listen(uid, ({ update }) => {
        inbox.put(update.value);
        return true;
      });
      return { ...inbox, stop };
    },
    /** A client that writes under the agent's own election id. */
    bare,
    async insert(uid: string, written: Entity) {
      expect(codesOf(await rig.entities().write(uid, insert(written)))).toEqual(["OK"]);
    },
    lost: async (uid: string, loss: string) => Number((await rig.losses(uid))?.[loss] ?? 0),
  };
}
