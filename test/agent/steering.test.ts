import { describe, expect, test } from "vitest";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import {
  chain,
  deliver,
  denying,
  dstPortOf,
  FIREWALL,
  handOver,
  hex,
  resident,
  rule,
  send,
  srcPortOf,
  testProgram,
  toPort,
  udp,
  WIRE,
} from "./assignments.ts";
import { startRig } from "./rig.ts";

describe.each(availableSwitchKinds())("steering on %s", (kind) => {
  test("a chain of two NFs delivers what the firewall allows, unchanged, and counts it without the shim", async () => {
    const { controller, pass, ruleCounter } = await startRig(kind);
    const report = await controller.assign(
      chain([resident("wall", 1, FIREWALL, denying(22)), resident("wire", 2, WIRE)]),
    );
    expect(report.residents).toMatchObject([
      { uid: "wall", loaded: true, error: "" },
      { uid: "wire", loaded: true, error: "" },
    ]);
    expect(await pass([udp(22), udp(80)], 1)).toEqual([{ port: 2, frame: udp(80) }]);
    expect(await ruleCounter("from-in")).toMatchObject({ packets: 2n, bytes: 120n });
    expect(await ruleCounter("from-wire")).toMatchObject({ packets: 1n, bytes: 60n });
  });

  test("rules split a port's traffic by header, the highest priority wins, and a rule with no leg counts its drops", async () => {
    const { controller, pass, ruleCounter, losses, device } = await startRig(kind);
    const plan = chain([resident("wire", 1, WIRE)]);
    const web = { ...rule("web", [1, 2], deliver(3)), priority: 5, match: toPort(80) };
    const ssh = { ...rule("ssh", [1, 2]), priority: 5, match: toPort(22) };
    await controller.assign({ ...plan, rules: [...plan.rules, web, ssh] });
    device.inject(4, udp(1));
    const left = await pass([udp(22), udp(80), udp(53)], 2);
    expect(left.map(({ port, frame }) => [port, dstPortOf(frame)]).sort()).toEqual([
      [2, 53],
      [3, 80],
    ]);
    await expect.poll(() => ruleCounter("ssh")).toMatchObject({ packets: 0n, droppedPackets: 1n, droppedBytes: 60n });
    await expect.poll(() => losses("")).toMatchObject({ noRule: 1n });
  });

  test("an Endpoint's rule counts on exactly while a rule that looks at headers comes and goes above it", async () => {
    const { controller, pass, ruleCounter } = await startRig(kind);
    const plan = chain([resident("wire", 1, WIRE)]);
    const web = { ...rule("web", [0, 1], deliver(3)), priority: 5, match: toPort(80) };
    for (const [rules, port] of [
      [plan.rules, 2],
      [[...plan.rules, web], 3],
      [plan.rules, 2],
    ] as const) {
      await controller.assign({ ...plan, rules });
      expect(await pass([udp(80)], 1)).toEqual([{ port, frame: udp(80) }]);
      expect(await pass([udp(53)], 1)).toEqual([{ port: 2, frame: udp(53) }]);
    }
    expect(await ruleCounter("from-in")).toMatchObject({ packets: 5n, bytes: 300n });
  });

  test("a packet crosses a link to an NF on another switch, and a shim that no path brings is dropped", async () => {
    const [a, b] = await Promise.all([startRig(kind), startRig(kind)]);
    const shim = { link: 5, path: 7, slot: 1, port: 1 };
    const carried: Uint8Array[] = [];
    a.device.cables.set(5, (frame) => {
      if (frame.length > 60) carried.push(frame);
      b.device.inject(5, frame);
    });
    await a.controller.assign({ endpointPorts: [1], rules: [rule("out", [0, 1], send(shim))] });
    await b.controller.assign({ ...chain([resident("wire", 1, WIRE)]), arrivals: [{ shim, hop: handOver(1, 1) }] });
    a.device.inject(1, udp(80));
    expect(await b.take(1)).toEqual([{ port: 2, frame: udp(80) }]);

    for (const port of [6, 1]) b.device.inject(port, carried[0]);
    await expect.poll(() => b.losses("")).toMatchObject({ untrusted: 2n });
    expect(b.device.left).toEqual([]);
  });

  test("flows spread over replicas, both directions agree, and a replica that goes moves only its own flows", async () => {
    const { controller, pass } = await startRig(kind);
    const flows = Array.from({ length: 40 }, (_, at) => 2000 + at);
    const spread = async (ports: number[], isReply: boolean) => {
      await controller.assign({ endpointPorts: [1, 2, 3, 4], rules: [rule("all", [0, 1], ...ports.map(deliver))] });
      const left = await pass(flows.map((flow) => (isReply ? udp(flow, 80, { isReply }) : udp(80, flow))));
      return new Map(left.map(({ port, frame }) => [isReply ? dstPortOf(frame) : srcPortOf(frame), port]));
    };
    const three = await spread([2, 3, 4], false);
    expect(new Set(three.values())).toEqual(new Set([2, 3, 4]));
    expect(await spread([2, 3, 4], true)).toEqual(three);
    const two = await spread([2, 3], false);
    for (const [flow, port] of three) expect(port === 4 ? [2, 3] : [port]).toContain(two.get(flow));
  });

  test("a rule and a resident end at their times, with the controller down", async () => {
    const { controller, device } = await startRig(kind);
    const plan = chain([resident("wire", 1, WIRE)]);
    await controller.assign(plan);
    const expiresAtMs = BigInt(Date.now() + 500);
    await controller.assign({
      ...plan,
      residents: [{ ...plan.residents[0], expiresAtMs }],
      rules: [
        ...plan.rules,
        { ...rule("brief", [0, 3], deliver(2)), priority: 9, expiresAtMs },
        rule("after", [0, 3], deliver(4)),
      ],
    });
    await controller.pause();
    const portTaken = () => {
      device.inject(3, udp(80));
      return device.left.at(-1)?.port;
    };
    await expect.poll(portTaken).toBe(4);
    await controller.resume();
    await controller.until(({ residents }) => residents.length === 0);
    device.inject(1, udp(80));
    await expect
      .poll(async () => (await controller.ask()).rules)
      .toContainEqual(expect.objectContaining({ uid: "from-in", droppedPackets: 1n }));
  });

  test("a new rule's counter starts at zero", async () => {
    const { controller, pass, ruleCounter } = await startRig(kind);
    await controller.assign({ endpointPorts: [1, 2], rules: [rule("first", [0, 1], deliver(2))] });
    await pass([udp(80)]);
    await controller.assign({ endpointPorts: [1, 2], rules: [rule("second", [0, 1], deliver(2))] });
    await pass([udp(80), udp(80)]);
    expect(await ruleCounter("second")).toMatchObject({ packets: 2n });
    expect(await ruleCounter("first")).toBeUndefined();
  });

  test("a rule that the fabric has no room for is reported, and the others work", async () => {
    const { controller, pass } = await startRig(kind);
    const rules = Array.from({ length: 4097 }, (_, at) => ({
      ...rule(`r${at}`, [0, 1], deliver(2)),
      match: toPort(at),
    }));
    const generation = controller.offer({ endpointPorts: [1, 2], rules });
    const report = await controller.until((each) => each.generation === generation);
    expect(report.refusedRules).toHaveLength(1);
    const port = rules.findIndex(({ uid }) => uid === report.refusedRules[0].uid);
    const other = port === 1 ? 2 : 1;
    expect(await pass([udp(port), udp(other)], 1)).toEqual([{ port: 2, frame: udp(other) }]);
    await controller.assign({ endpointPorts: [1, 2], rules: rules.toSpliced(other, 1) });
    await controller.until(({ refusedRules }) => refusedRules.length === 0);
    expect(await pass([udp(port)])).toHaveLength(1);
  });

  test("multicast and clones make one copy each, after relinks and restarts too", async () => {
    const rig = await startRig(kind);
    const config = { multicastGroups: [{ id: 1, replicas: [2, 3] }], cloneSessions: [{ id: 1, replicas: [4] }] };
    const copier = resident("copier", 1, testProgram("copying"), config, [1, 2, 3, 4]);
    const rules = [
      rule("in", [0, 1], handOver(1, 1)),
      ...[2, 3, 4].map((port) => rule(`out-${port}`, [1, port], deliver(port))),
    ];
    for (const round of [1, 2, 3]) {
      await rig.controller.assign({
        residents: [copier, resident(`wire-${round}`, 2, WIRE)],
        endpointPorts: [1, 2, 3, 4],
        rules,
      });
      await rig.startAgent();
      await rig.controller.until(({ generation }) => generation > 0n);
      const left = await rig.pass([hex(`03 01 ${"00".repeat(30)}`)], 3);
      expect(left.map(({ port }) => port).sort()).toEqual([2, 3, 4]);
    }
    for (const port of [2, 3, 4]) expect(await rig.ruleCounter(`out-${port}`)).toMatchObject({ packets: 3n });
  });
});
