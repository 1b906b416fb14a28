import { create, toJsonString } from "@bufbuild/protobuf";
import { beforeAll, expect, test } from "vitest";
import { availableSwitchKinds, startLocalSwitch } from "../../bmv2/lab/local-switch.ts";
import { Device } from "../../bmv2/switch/p4runtime/device.ts";
import { writeUpdate } from "../../bmv2/switch/p4runtime/device-backend.ts";
import { toHex } from "../../p4/bytes.ts";
import {
  SetForwardingPipelineConfigRequest_Action as Action,
  EntitySchema,
  ForwardingPipelineConfigSchema,
  StreamMessageRequestSchema,
  StreamMessageResponseSchema,
  UpdateSchema,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { connect, createInbox } from "../bmv2/switch/rig.ts";
import { onEverySwitch } from "../support/live-fleet.ts";
import { entity } from "./entities.ts";
import { startSubject, subject } from "./rig.ts";
import { sequenceOf } from "./sequence.ts";

const SEED = Number(process.env.SEED ?? 13);
const STEPS = sequenceOf(SEED, 150);
const BARE = availableSwitchKinds().at(-1);

/**
 * The refusals whose codes differ on purpose: the kind of entity, BMv2's codes, and ours. docs/p4runtime.md lists each,
 * under "Differences from a bare BMv2".
 */
const MEANT = [
  // A value too wide, or an id or an index out of range.
  [/./, /INVALID_ARGUMENT/, /OUT_OF_RANGE/],
  [/^(counter|meter)Entry/, /UNKNOWN/, /OUT_OF_RANGE/],
  // A const table, and a full one.
  [/^tableEntry/, /UNKNOWN|NOT_FOUND/, /PERMISSION_DENIED/],
  [/^tableEntry/, /UNKNOWN/, /RESOURCE_EXHAUSTED/],
  // What is named does not exist, or is in use.
  [/^(table|directCounter|directMeter)Entry/, /INVALID_ARGUMENT/, /NOT_FOUND/],
  [/^actionProfile/, /UNKNOWN/, /FAILED_PRECONDITION/],
  // An update with two faults may be refused for the other.
  [/^tableEntry/, /INVALID_ARGUMENT/, /PERMISSION_DENIED|ALREADY_EXISTS/],
  // An update with no entity.
  [/^undefined/, /UNKNOWN/, /INVALID_ARGUMENT/],
];

const isMeant = (...facts) => MEANT.some((patterns) => patterns.every((pattern, at) => pattern.test(facts[at])));

/** How many frames, packet-ins and digests to wait for after each step. The embedded switch makes them all at once. */
function countOutputs() {
  let count = 0;
  const device = new Device({ deviceId: 0n, cpuPort: 510, transmit: () => count++ });
  device.sendToPrimary = () => count++;
  const counts = STEPS.map(({ push, write = [], frames = [], packetOut }) => {
    count = 0;
    const config = push && create(ForwardingPipelineConfigSchema, { ...push, p4DeviceConfig: push.deviceConfig });
    if (config) device.setConfig(0n, Action.VERIFY_AND_COMMIT, config);
    for (const update of write) writeUpdate(device.pipeline(0n), create(UpdateSchema, update));
    for (const frame of frames) device.receive(2, frame);
    if (packetOut) device.handle(create(StreamMessageRequestSchema, { update: { case: "packet", value: packetOut } }));
    return count;
  });
  device.close();
  return counts;
}

/** Plays the sequence, and gives the answers to each step. `outputs` gets the frames that leave port 1. */
async function play(client, stream, inject, outputs) {
  stream.call.on("data", (message) => {
    const { case: kind, value } = message.update;
    if (kind === "digest") stream.send("digestAck", { digestId: value.digestId, listId: value.listId });
    const update = kind === "digest" ? { case: kind, value: { ...value, listId: 0n, timestamp: 0n } } : message.update;
    // BMv2 says nothing of a bad packet-out.
    if (kind !== "error") outputs.put(toJsonString(StreamMessageResponseSchema, { ...message, update }));
  });

  async function answer({ push, write, read, frames = [], packetOut }, count) {
    if (push) return [await client.push(push)];
    if (write) {
      const outcome = await client.write(undefined, [], { updates: write });
      return typeof outcome === "string" ? write.map(() => outcome) : outcome;
    }
    if (read) {
      const found = await client.read(read.entity.case, read.entity.value);
      // BMv2 keeps replicas as a set.
      for (const each of typeof found === "string" ? [] : found)
        each.type?.value.replicas.sort((a, b) => a.instance - b.instance);
      const show = (value) => toJsonString(EntitySchema, create(EntitySchema, entity(read.entity.case, value)));
      return typeof found === "string" ? [found] : ["OK", ...found.map(show).sort()];
    }
    for (const frame of frames) inject(frame);
    if (packetOut) stream.send("packet", packetOut);
    // An output too many shows in a later step.
    const missing = () => Promise.reject(new Error(`too little came of ${describeStep({ frames, packetOut })}`));
    return count === 0 ? [] : (await outputs.take(count).catch(missing)).sort();
  }

  const answers = [];
  for (const [at, count] of countOutputs().entries()) answers.push(await answer(STEPS[at], count));
  return answers;
}

const describeStep = ({ push, ...step }) =>
  JSON.stringify(step, (_, value) =>
    typeof value === "bigint" ? String(value) : value?.type === "Buffer" ? toHex(Buffer.from(value)) : value,
  );

let expected = [];
beforeAll(async () => {
  const outputs = createInbox();
  const device = await startLocalSwitch(BARE, { onTransmit: (_port, frame) => outputs.put(toHex(frame)) });
  const client = connect(device.address);
  try {
    const stream = client.openStream();
    await stream.next();
    expected = await play(client, stream, (frame) => device.inject(2, frame), outputs);
  } finally {
    client.close();
    await device.stop();
  }
});

test("the sequence meets many kinds of answer", () => {
  const kinds = ["OK", "ALREADY_EXISTS", "NOT_FOUND", "INVALID_ARGUMENT", "PERMISSION_DENIED", "UNKNOWN"];
  const text = expected.join();
  for (const kind of [...kinds, '"packet"', '"digest"', '"tableEntry"', '"replicas"']) expect(text).toContain(kind);
});

onEverySwitch(`seed ${SEED} gets the answers of a bare ${BARE} switch through port-forward`, (kind) => {
  test.each(["shared", "dedicated"])("on a %s target", { timeout: 180_000 }, async (mode) => {
    const fleet = await startSubject(kind, subject(), { switches: { s1: { mode } } });
    const client = await (await fleet.forward()).primary();
    const outputs = createInbox();
    // Other ports carry probes.
    fleet.frames.push = ({ port, frame }) => port === "s1:1" && outputs.put(toHex(frame));
    const answers = await play(client, client.stream, (frame) => fleet.send("s1:2", frame), outputs);

    const differences = answers.flatMap((ours, at) => {
      const bare = expected[at];
      const kindOf = (index) => (STEPS[at].write?.[index].entity ?? STEPS[at].read)?.entity.case;
      const isAlike = (each, index) => each === ours[index] || isMeant(kindOf(index), each, ours[index]);
      return bare.length === ours.length && bare.every(isAlike)
        ? []
        : { at, step: describeStep(STEPS[at]), bare, ours };
    });
    expect(differences.slice(0, 5)).toEqual([]);
  });
});
