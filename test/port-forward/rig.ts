import { expect, onTestFinished } from "vitest";
import { startForwarder } from "../../cli/port-forward/forwarder.ts";
import { Update_Type as Change } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { bytes, connect, testProgram } from "../bmv2/switch/rig.ts";
import { startFleet } from "../support/live-fleet.ts";
import { endpoint, nf, rule } from "../support/manifests.ts";
import { testProgram as packedProgram } from "../support/stamps.ts";
import { multicast } from "./entities.ts";

export const STATEFUL = testProgram("stateful");
export const PAIR = { switches: { s1: {}, s2: {} }, cables: [["s1:11", "s2:11"]] };

/** test/programs/stateful.p4 sends frames to its port 1, and knows the CPU port as 510. */
export const SPEC = { p4File: packedProgram("stateful").p4File, ports: { out: 1, in: 2 }, cpuPort: 510 };
export const subject = (more = {}) => nf("subject", { ...SPEC, ...more });

/** A fleet in which frames from s1:2 go through `subject`, and come out at s1:1. */
export async function startSubject(kind = "embedded", manifest = subject(), topology = { switches: { s1: {} } }) {
  const fleet = await startFleet(kind, topology);
  fleet.programs.push(packedProgram("stateful").packed);
  await fleet.apply(
    [endpoint("h1", "s1:1"), endpoint("h2", "s1:2"), manifest],
    [rule("in", "h2", "subject:in"), rule("out", "subject:out", "h1")],
  );
  return Object.assign(fleet, { forward: (options = {}) => forward({ access: fleet.controller.admin, ...options }) });
}

/** A forwarder that ends with the test. Each of its clients has a connection of its own. */
export async function forward(options) {
  const logLines = [];
  const log = (line) => logLines.push(line);
  const forwarder = await startForwarder({ nf: "subject", namespace: "default", port: 0, log, ...options });
  onTestFinished(forwarder.stop);
  const client = (deviceId = 0n) => {
    const made = connect(forwarder.address, deviceId);
    onTestFinished(made.close);
    return made;
  };
  /** A client whose stream has been told that it is primary, with election id 1. */
  async function primary() {
    const made = client();
    const stream = made.openStream();
    expect(await advisory(stream)).toBe("OK 1");
    return { ...made, stream };
  }
  return { ...forwarder, logLines, client, primary };
}

const CODES = { 0: "OK", 5: "NOT_FOUND", 6: "ALREADY_EXISTS" };

/** The stream's next message, which is to be an advisory or its end: "CODE HIGHEST_ID", or "end CODE". */
export async function advisory(stream) {
  const { case: kind, value } = await stream.next();
  if (kind !== "arbitration") return `${kind} ${value}`;
  return `${CODES[value.status.code]} ${value.electionId ? (value.electionId.high << 64n) | value.electionId.low : "none"}`;
}

/** A frame that stateful.p4 sends to the CPU, with a number in it. */
export function toCpu(number, length = 64) {
  const frame = Buffer.concat([bytes("60")], length);
  frame.writeUInt32BE(number, 20);
  return frame;
}

/** A packet-out that stateful.p4 sends to its port 1. */
export const packetOut = (payload) => ({ payload, metadata: [{ metadataId: 1, value: bytes("01") }] });

let lastNumber = 0;

/** Checks that packets pass both ways, and that the stream has had no other message. */
export async function expectPacketIo(fleet, stream) {
  const frame = toCpu(++lastNumber);
  fleet.send("s1:2", frame);
  expect(await stream.next()).toMatchObject({ case: "packet", value: { payload: frame } });
  stream.send("packet", packetOut(frame));
  await expect.poll(() => fleet.portsOf(frame)).toEqual(["s1:1"]);
}

export const insertGroups = (client, ids, request) =>
  client.write(
    Change.INSERT,
    ids.map((id) => multicast(id, [1])),
    request,
  );

export async function groupsOf(client) {
  const found = await client.read("packetReplicationEngineEntry", multicast(0).entity.value);
  return typeof found === "string" ? found : found.map(({ type }) => type.value.multicastGroupId).sort((a, b) => a - b);
}

export const deleteGroups = (client, ids) =>
  client.write(
    Change.DELETE,
    ids.map((id) => multicast(id)),
  );
