// Sends 500 packets/s through a chain of two NFs on BMv2 while a third joins 50 times, and counts the lost.
// The baselines are the same traffic with no relink, and with the usual VERIFY_AND_COMMIT followed by Write.
//
// Frames enter as packet-outs, with the CPU port as their Endpoint. One that enters by BMv2's gRPC ports
// during a COMMIT can deadlock the switch.
import { setTimeout as sleep } from "node:timers/promises";
import { openSession } from "../agent/p4runtime/session.ts";
import { link } from "../bmv2/link/link.ts";
import { idOf } from "../p4/p4info/lookup.ts";
import { Update_Type } from "../proto/gen/p4/v1/p4runtime_pb.ts";
import { chain, denying, FIREWALL, resident, udp, WIRE } from "../test/agent/assignments.ts";
import { startRelay } from "../test/agent/relay.ts";
import { prepareAgent, startSwitch } from "../test/agent/site.ts";

const RATE = 500;
const RELINKS = 50;
const GAP_MS = 100;
/**
 * A sender that has stalled catches up with at most this many packets in the switch. More would
 * overflow BMv2's queues of 64, relink or not. If a whole window is lost, it goes on after a while.
 */
const [WINDOW, GIVE_UP_MS] = [48, 1000];
const SEQUENCE_AT = 56;
const CPU_PORT = 510;

const device = await startSwitch("bmv2");
const relay = await startRelay(device.address);
const site = await prepareAgent(relay.address);
const plan = chain([resident("wall", 1, FIREWALL, denying(22)), resident("wire", 2, WIRE)]);
plan.endpointPorts.push(CPU_PORT);
plan.rules[0].port = CPU_PORT;

/** Runs `change` 50 times under traffic, and prints a row. Returns how many packets were lost. */
async function measure(name: string, change: (round: number) => Promise<unknown>): Promise<number> {
  device.left.length = 0;
  let sent = 0;
  const startMs = performance.now();
  let sentAtMs = startMs;
  let givenUp = 0;
  const traffic = setInterval(() => {
    const nowMs = performance.now();
    if (nowMs - sentAtMs > GIVE_UP_MS) givenUp = sent;
    const last = device.left.at(-1);
    const through = Math.max(givenUp, last ? last.frame.readUInt32BE(SEQUENCE_AT) + 1 : 0);
    for (; sent < Math.min(((nowMs - startMs) * RATE) / 1000, through + WINDOW); sent++) {
      const frame = udp(80);
      frame.writeUInt32BE(sent, SEQUENCE_AT);
      relay.packetOut(frame);
      sentAtMs = nowMs;
    }
  }, 1);
  const tookMs: number[] = [];
  for (let round = 0; round < RELINKS; round++) {
    const beginMs = performance.now();
    await change(round);
    tookMs.push(performance.now() - beginMs);
    await sleep(GAP_MS);
  }
  clearInterval(traffic);
  const rate = ((1000 * sent) / (performance.now() - startMs)).toFixed(0);
  await sleep(GIVE_UP_MS);
  const lost = sent - device.left.length;
  const medianMs = tookMs.sort((a, b) => a - b)[RELINKS / 2].toFixed(0);
  console.log(`${name.padEnd(32)} sent ${sent} at ${rate}/s, lost ${lost}, median ${medianMs} ms a change`);
  return lost;
}

try {
  await site.startAgent();
  await site.controller.assign(plan);
  await sleep(500);
  console.log(`simple_switch_grpc, ${RATE} packets/s, ${RELINKS} changes`);
  await measure("no relink", async () => {});
  const lost = await measure("the agent's relink", (round) =>
    site.controller.assign({ ...plan, residents: [...plan.residents, resident(`newcomer-${round}`, 3, WIRE)] }),
  );

  await site.stopAgent();
  const session = await openSession({ address: relay.address, deviceId: 0n, electionId: 2n });
  const program = link(
    new Map([
      [1, FIREWALL],
      [2, WIRE],
      [3, WIRE],
    ]),
  );
  const entities = await session.read(
    program.p4info.tables.map((table) => ({ entity: { case: "tableEntry", value: { tableId: idOf(table) } } })),
  );
  await measure("VERIFY_AND_COMMIT, then Write", async () => {
    await session.push(program, 1n);
    await session.write(entities.map((entity) => ({ type: Update_Type.INSERT, entity })));
  });
  session.close();
  process.exitCode = lost === 0 ? 0 : 1;
} finally {
  await site.stop();
  relay.stop();
  await device.stop();
}
