import { describe, expect, test } from "vitest";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import { PROBE_MAGIC, underShim } from "../bmv2/link/shim.ts";
import { deliver, denying, FIREWALL, handOver, resident, rule, send, udp, WIRE } from "./assignments.ts";
import { prepareRig } from "./rig.ts";

/*
 * Port 5 of `a` and of `b` are the protected link, and their ports 6 lead to ports 5 and 6 of `via`. Frames from port 1 of
 * `a` pass a firewall on `b`, and leave by its port 1. Those from that port go straight back.
 */
const ID = 0xabcdef;
const [THERE, BACK] = [
  { link: 5, path: 7, slot: 1, port: 1 },
  { link: 5, path: 8 },
];
const DETOURS = [{ id: ID, link: 5, port: 6 }];
const ON_A = {
  endpointPorts: [1],
  rules: [rule("there", [0, 1], send(THERE))],
  arrivals: [{ shim: BACK, hop: deliver(1) }],
  detours: DETOURS,
};
const ON_B = {
  residents: [resident("fw", 1, FIREWALL, denying(23))],
  endpointPorts: [1],
  rules: [rule("out", [1, 2], deliver(1)), rule("back", [0, 1], send(BACK))],
  arrivals: [{ shim: THERE, hop: handOver(1, 1) }],
  detours: DETOURS,
};
// Its own slot 1 would drop the frames, if it ran them.
const ON_VIA = { residents: [resident("other", 1, FIREWALL, denying(80))], transits: [{ id: ID, a: 5, b: 6 }] };

const fullSize = (frame: Buffer) => Buffer.concat([frame, Buffer.alloc(1514 - frame.length, 0xcd)]);

function onDetour(shimmed: Buffer, id = ID): Buffer {
  shimmed.writeUInt32BE(0x02503444);
  shimmed.writeUIntBE(0x0244_000000 + id, 6, 5);
  return shimmed;
}

async function startTriangle(kind) {
  const [a, b, via] = await Promise.all([prepareRig(kind), prepareRig(kind), prepareRig(kind)]);
  /** The senders whose frames are lost on the protected link. */
  const cut = new Set();
  /** The lengths of the frames that have crossed it, and of those that have gone round, apart from probes. */
  const crossed = { link: [], detour: [] };
  function plug(from, out, to, port, way) {
    from.device.cables.set(out, (frame) => {
      if (way === "link" && cut.has(from)) return;
      const isProbe = frame.readUInt32BE() === PROBE_MAGIC || frame.readUInt32BE(22) === PROBE_MAGIC;
      if (way && !isProbe) crossed[way].push(frame.length);
      to.device.inject(port, frame);
    });
  }
  for (const [one, other, port] of [
    [a, b, 5],
    [b, a, 6],
  ]) {
    plug(one, 5, other, 5, "link");
    plug(one, 6, via, port, "detour");
    plug(via, port, one, 6);
  }
  for (const [rig, assignment] of [
    [a, ON_A],
    [b, ON_B],
    [via, ON_VIA],
  ]) {
    await rig.startAgent({ aroundCommit: rig.device.aroundCommit });
    await rig.controller.assign(assignment);
  }
  const until = (rig, state) =>
    expect
      .poll(async () => rig.controller.reports.at(-1)?.ports.find(({ number }) => number === 5))
      .toMatchObject(state);
  await Promise.all([a, b].map((rig) => until(rig, { detour: ID })));

  /** Sends a full-size frame each way, and says which way they took. */
  async function exchange() {
    crossed.link.length = crossed.detour.length = 0;
    const [there, back] = [fullSize(udp(80)), fullSize(udp(80, 1, { isReply: true }))];
    a.device.inject(1, there);
    b.device.inject(1, back);
    expect([await b.take(1), await a.take(1)]).toEqual([[{ port: 1, frame: there }], [{ port: 1, frame: back }]]);
    return structuredClone(crossed);
  }
  return { a, b, via, cut, until, exchange };
}

const BY_DETOUR = { link: [], detour: [1536, 1536] };
const BY_LINK = { link: [1536, 1536], detour: [] };

describe.each(availableSwitchKinds())("a detour on %s", (kind) => {
  test("takes both directions round a cut of either, through the same NF, and gives them back", async () => {
    const { a, b, cut, until, exchange } = await startTriangle(kind);
    for (const senders of [[a], [b], [a, b]]) {
      for (const each of senders) cut.add(each);
      await Promise.all([a, b].map((rig) => until(rig, { detoured: true, up: false })));
      a.device.inject(1, udp(23));
      await exchange();
      expect(await exchange()).toEqual(BY_DETOUR);
      cut.clear();
      await Promise.all([a, b].map((rig) => until(rig, { detoured: false, up: true })));
      await expect.poll(exchange).toEqual(BY_LINK);
    }
  });

  test("is taken and left for both ends by one agent, and outlasts a relink and a restart of that one", async () => {
    const { a, b, cut, until, exchange } = await startTriangle(kind);
    await b.stopAgent();
    cut.add(a).add(b);
    await until(a, { detoured: true, up: false });
    const received = async (port: number) =>
      (await a.controller.ask()).ports.find((each) => each.port === port).receivedBytes;
    const [overLink, overDetour] = [await received(5), await received(6)];
    expect(await exchange()).toEqual(BY_DETOUR);

    await a.controller.assign({ ...ON_A, residents: [resident("guest", 1, WIRE)] });
    // A detoured frame is counted on the link that it has really crossed, and the counts outlast the relink.
    expect([await received(1), await received(5)]).toEqual([1514n, overLink]);
    expect(await received(6)).toBeGreaterThanOrEqual(overDetour + 1536n);
    await a.startAgent({ aroundCommit: a.device.aroundCommit });
    await until(a, { detoured: true });
    expect(await exchange()).toEqual(BY_DETOUR);

    cut.clear();
    await until(a, { detoured: false, up: true });
    await expect.poll(exchange).toEqual(BY_LINK);
  });

  test("is not taken when the far switch is silent too, and is reported when it stops working", async () => {
    const { a, b, via, cut, until } = await startTriangle(kind);
    via.device.cables.delete(6);
    await until(a, { detour: 0, detoured: false });
    a.controller.forgetReports();
    cut.add(b);
    await until(a, { up: false });
    expect(a.controller.reports.flatMap(({ ports }) => ports).filter(({ detoured }) => detoured)).toEqual([]);
  });

  test("lets in nothing that the link itself would not", async () => {
    const { b, via, exchange } = await startTriangle(kind);
    const shimmed = (change = {}) => underShim({ ...THERE, ...change }, udp(80));
    const forged = [
      [1, onDetour(shimmed())],
      [5, onDetour(shimmed())],
      [6, onDetour(shimmed(), ID + 1)],
      [6, shimmed()],
      [6, onDetour(shimmed({ path: 9 }))],
      [6, onDetour(shimmed({ port: 2 }))],
      [6, onDetour(shimmed({ slot: 0 }))],
      [6, onDetour(shimmed({ slot: 127 }))],
    ];
    for (const [port, frame] of forged) b.device.inject(port, frame);
    await expect.poll(async () => (await b.losses("")).untrusted).toBeGreaterThanOrEqual(BigInt(forged.length));
    // One that would pass shows that these were well formed.
    via.device.inject(5, onDetour(shimmed()));
    expect(await b.take(1)).toEqual([{ port: 1, frame: udp(80) }]);
    await exchange();
  });
});
