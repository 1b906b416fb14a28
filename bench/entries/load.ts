// Writes 50,000 entries to BMv2 in three ways, taking turns: with a bare grpc-js loop, with the agent's
// P4Runtime session, and through a whole agent, from an Assignment's arrival to its acknowledgement.
import { Client, credentials } from "@grpc/grpc-js";
import { openSession } from "../../agent/p4runtime/session.ts";
import { grpcMethod } from "../../base/grpc-method.ts";
import { encodeEntries, packEntities } from "../../p4/entries/encode.ts";
import { P4Runtime, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { blob, resident, testProgram } from "../../test/agent/assignments.ts";
import { prepareAgent, startSwitch } from "../../test/agent/site.ts";

const ENTRIES = 50_000;
const [BATCH, IN_FLIGHT] = [500, 2];
const BLOB_ENTRIES = 2000;
const ROUNDS = 5;
const GOAL = 0.8;

const program = testProgram("matching");
const entries = Array.from({ length: ENTRIES }, (_, at) => ({
  match: { address: `${at}/128`, nibble: 1 },
  action: { name: "answer", parameters: { verdict: at % 256 } },
}));
const entities = encodeEntries(program.p4info, { tables: { prefixes: { entries } } });
const updates = entities.map((entity) => ({ type: Update_Type.INSERT, entity }));
const blobs = Array.from({ length: ENTRIES / BLOB_ENTRIES }, (_, at) =>
  blob(packEntities(entities.slice(at * BLOB_ENTRIES, (at + 1) * BLOB_ENTRIES))),
);

async function timed(work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}

async function bareLoop(address: string): Promise<number> {
  const session = await openSession({ address, deviceId: 0n });
  await session.push(program, 1n);
  const client = new Client(address, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
  const { path, requestSerialize, responseDeserialize } = grpcMethod(P4Runtime.method.write);
  await new Promise((resolve) => client.waitForReady(Date.now() + 10_000, resolve));
  let next = 0;
  async function lane(): Promise<void> {
    while (next < ENTRIES) {
      const request = { electionId: { low: 1n }, updates: updates.slice(next, next + BATCH) };
      next += BATCH;
      await new Promise<void>((resolve, reject) =>
        client.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, (error) =>
          error ? reject(error) : resolve(),
        ),
      );
    }
  }
  return timed(() => Promise.all(Array.from({ length: IN_FLIGHT }, lane))).finally(() => {
    client.close();
    session.close();
  });
}

async function sessionWrite(address: string): Promise<number> {
  const session = await openSession({ address, deviceId: 0n });
  await session.push(program, 1n);
  return timed(async () => {
    if ((await session.write(updates)).length > 0) throw new Error("the switch refused some entries");
  }).finally(session.close);
}

async function wholeAgent(address: string): Promise<number> {
  const site = await prepareAgent(address);
  const nf = resident("nf", 1, program);
  await site.startAgent();
  await site.controller.assign({ residents: [nf] });
  return timed(async () => {
    const { residents } = await site.controller.assign({ residents: [{ ...nf, entries: blobs }] });
    if (residents[0].error) throw new Error(residents[0].error);
  }).finally(site.stop);
}

/** Returns whether the goal is met. */
export async function benchLoad(): Promise<boolean> {
  const ways = { "bare grpc-js loop": bareLoop, "the agent's session": sessionWrite, "the whole agent": wholeAgent };
  const tookMs = Object.values(ways).map((): number[] => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [at, way] of Object.values(ways).entries()) {
      const device = await startSwitch("bmv2");
      tookMs[at].push(await way(device.address).finally(device.stop));
    }
  }

  const rates = tookMs.map((each) => (1000 * ENTRIES) / each.sort((a, b) => a - b)[Math.floor(ROUNDS / 2)]);
  console.log(`simple_switch_grpc, ${ENTRIES} entries, median of ${ROUNDS}`);
  for (const [at, name] of Object.keys(ways).entries()) {
    console.log(
      `${name.padEnd(22)} ${rates[at].toFixed(0).padStart(7)} entries/s  ${(rates[at] / rates[0]).toFixed(2)}`,
    );
  }
  return rates[1] / rates[0] >= GOAL;
}
