import { expect, test } from "vitest";
import { pathsOf } from "../../cli/print/columns.ts";
import { advertisement, isAt, solicitation, whoHas } from "../p4/builtins/packets.ts";
import { frame } from "../support/frames.ts";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { chain, denyPort, endpoint, link, manifest, nf, rule } from "../support/manifests.ts";
import { expectNoLoss } from "../support/stream.ts";

const HOSTS = [endpoint("h1", "s1:1"), endpoint("h2", "s3:1")];
const ONE_SWITCH = { switches: { s1: {} } };

onEverySwitch("FlowRules", (kind) => {
  test("carry a full-size frame through two NFs on different switches, and count it at every step", async () => {
    const fleet = await startFleet(kind);
    const firewall = nf("fw", { p4File: "builtin:firewall", configRef: "acl", targetName: "s1" });
    await fleet.apply(
      HOSTS,
      denyPort("acl", 23),
      firewall,
      nf("w", { targetName: "s2" }),
      chain("h1", "fw", "w", "h2"),
    );

    await fleet.expectDelivery("s1:1", frame({ bytes: 1514 }), "s3:1");
    for (const name of ["from-h1", "from-fw", "from-w"]) {
      expect((await fleet.inspect("FlowRule", name)).traffic).toMatchObject({ packets: 1, bytes: 1514 });
    }
    const denied = async () =>
      (await fleet.inspect("NetworkFunction", "fw")).entries.find(({ match }) => match).packets;
    await fleet.expectDrop("s1:1", frame({ dstPort: 23 }), denied);

    await fleet.apply(denyPort("acl", 80));
    await fleet.expectDelivery("s1:1", frame({ dstPort: 23 }), "s3:1");
    await fleet.expectDrop("s1:1", frame({ dstPort: 80 }), denied);
  });

  test("match on every field", async () => {
    const cases = [
      [{ etherType: "0x88cc" }, { etherType: 0x88cc }, { etherType: 0x88cd }],
      [{ vlanId: 7 }, { vlan: { id: 7 } }, { vlan: { id: 8 } }],
      [{ vlanPriority: 5 }, { vlan: { id: 9, priority: 5 } }, { vlan: { id: 9, priority: 4 } }],
      [{ dlSrc: "02:AA:00:00:00:01" }, { dlSrc: "02:aa:00:00:00:01" }, { dlDst: "02:aa:00:00:00:01" }],
      [{ dlDst: "02:bb:00:00:00:01" }, { dlDst: "02:bb:00:00:00:01" }, { dlSrc: "02:bb:00:00:00:01" }],
      [{ nwSrc: "172.16.0.0/12" }, { src: "172.31.2.3" }, { src: "172.32.0.1" }],
      [{ nwDst: "192.168.1.9" }, { dst: "192.168.1.9" }, { src: "::1", dst: "::192.168.1.9" }],
      [{ nwSrc: "fd00:1::/32" }, { src: "fd00:1::5", dst: "::1" }, { src: "fd00:2::5", dst: "::1" }],
      [{ nwDst: "fd00:3::7" }, { src: "::1", dst: "fd00:3::7" }, { src: "::1", dst: "fd00:3::8" }],
      [{ tosBits: 0xb8 }, { tos: 0xb8 }, { tos: 0xb4 }],
      [{ protocol: "udp" }, { protocol: 17 }, { protocol: 132 }],
      [{ protocol: "TCP", tpSrc: 22 }, { srcPort: 22 }, { dstPort: 22 }],
      [{ tpDst: "443" }, { src: "::1", dst: "::2", dstPort: 443 }, { srcPort: 443 }],
    ];
    const fleet = await startFleet(kind, ONE_SWITCH);
    await fleet.apply(
      [endpoint("in", "s1:1"), endpoint("rest", "s1:2"), rule("rest", "in", "rest")],
      cases.flatMap(([match], at) => [
        endpoint(`e${at}`, `s1:${at + 3}`),
        rule(`r${at}`, "in", `e${at}`, { priority: 5, ...match }),
      ]),
    );
    for (const [at, [, hit, miss]] of cases.entries()) {
      await fleet.expectDelivery("s1:1", frame(hit), `s1:${at + 3}`);
      await fleet.expectDelivery("s1:1", frame(miss), "s1:2");
    }
  });

  test("of a graph send ARP and neighbour discovery along the link whose match has the address", async () => {
    const fleet = await startFleet(kind, ONE_SWITCH);
    const hostsAt = (port) =>
      [`10.0.0.${port}`, `fd00::${port}`].map((addr) => ({ addr, mac: `02:00:00:00:00:0${port}` }));
    const toBackend = (port) =>
      hostsAt(port).map(({ addr }) => ({ from: "lb:out", to: `h${port}`, match: { nwDst: addr, protocol: "tcp" } }));
    const tap = { from: "lb:out", to: "h5", match: { nwDst: "10.0.0.4", tpDst: 23 }, oneWay: true };
    const links = [{ from: "h1", to: "lb:in" }, ...toBackend(2), ...toBackend(3), tap, { from: "lb:out", to: "h4" }];
    await fleet.apply(
      [1, 2, 3, 4, 5].map((port) => endpoint(`h${port}`, `s1:${port}`)),
      manifest("ServiceGraph", "g", { functions: { lb: { p4File: "builtin:wire" } }, links }),
    );
    const [client4, client6] = hostsAt(1);
    for (const port of [2, 3, 4]) {
      const [backend4, backend6] = hostsAt(port);
      const multicast = { addr: `ff02::1:ff00:${port}`, mac: `33:33:ff:00:00:0${port}` };
      const messages = [
        whoHas(client4, backend4),
        isAt(client4, backend4),
        solicitation(client6, multicast, 255, backend6),
      ];
      for (const sent of [...messages, advertisement(client6, backend6)])
        await fleet.expectDelivery("s1:1", sent, `s1:${port}`);
      for (const sent of [isAt(backend4, client4), advertisement(backend6, client6)])
        await fleet.expectDelivery(`s1:${port}`, sent, "s1:1");
    }

    // A message that is cut short has no address, not even the last one's. Nor does `nwDst` look inside ARP.
    await fleet.apply(
      rule("ip", "h1", "h5", { nwDst: "10.0.0.3" }),
      rule("arp", "h1", "h5", { arpTpa: "10.0.1.0/24" }),
    );
    const [again, other] = [
      { ...client4, mac: "02:00:00:00:00:09" },
      { ...client4, addr: "10.0.1.7" },
    ];
    await fleet.expectDelivery("s1:1", whoHas(client4, other), "s1:5");
    await fleet.expectDelivery("s1:1", whoHas(again, hostsAt(3)[0]), "s1:3");
    await fleet.expectDelivery("s1:1", whoHas(again, hostsAt(3)[0]).subarray(0, 41), "s1:4");
  });

  test("go by priority, then by the narrower match, and drop what no rule takes", async () => {
    const fleet = await startFleet(kind, ONE_SWITCH);
    await fleet.apply(
      ["in", "a", "b"].map((name, at) => endpoint(name, `s1:${at + 1}`)),
      rule("wide", "in", "a", { nwDst: "10.0.0.0/8" }),
      rule("narrow", "in", "b", { nwDst: "10.1.0.0/16" }),
      rule("telnet", "in", undefined, { priority: 1, tpDst: 23 }),
    );
    await fleet.expectDelivery("s1:1", frame({ dst: "10.2.0.1" }), "s1:2");
    await fleet.expectDelivery("s1:1", frame({ dst: "10.1.0.1" }), "s1:3");
    await fleet.expectDrop("s1:1", frame({ dst: "10.1.0.1", dstPort: 23 }), fleet.droppedBy("telnet"));
    await fleet.expectDrop("s1:1", frame({ dst: "11.0.0.1" }), fleet.unmatchedOn("s1"));
  });

  test("give way to the next rule when their hardTimeout runs out, even with the controller down, and keep their counters", async () => {
    const fleet = await startFleet(kind, ONE_SWITCH);
    await fleet.apply(
      ["in", "a", "b"].map((name, at) => endpoint(name, `s1:${at + 1}`)),
      rule("rest", "in", "a"),
    );
    await fleet.apply(rule("brief", "in", "b", { priority: 1 }));
    const sent = [frame()];
    await fleet.expectDelivery("s1:1", sent[0], "s1:3");
    await fleet.apply(rule("brief", "in", "b", { priority: 1, hardTimeout: "2" }));
    await fleet.controller.stop();

    const exitOfNext = async () => {
      const probe = frame();
      sent.push(probe);
      fleet.send("s1:1", Buffer.from(probe));
      await expect.poll(() => fleet.portsOf(probe)).toHaveLength(1);
      return fleet.portsOf(probe)[0];
    };
    await expect.poll(exitOfNext).toBe("s1:2");
    await fleet.stopAgent("s1");
    await fleet.startController();
    const statusOfBrief = async () => (await fleet.get("FlowRule", "brief")).status;
    await expect.poll(statusOfBrief).toMatchObject({ phase: "Expired" });

    const passed = sent.filter((each) => fleet.portsOf(each).includes("s1:3"));
    const counted = { packets: passed.length, bytes: Buffer.concat(passed).length, droppedPackets: 0 };
    await fleet.startAgent("s1");
    await expect.poll(statusOfBrief).toMatchObject({ finalCounters: counted });
    await fleet.stopAgent("s1");
    await fleet.controller.stop();
    await fleet.startController();
    expect((await fleet.inspect("FlowRule", "brief")).traffic).toMatchObject(counted);

    await fleet.submit(rule("brief", "in", "b", { priority: 1, hardTimeout: "1h" }));
    expect((await statusOfBrief()).finalCounters).toBeUndefined();
  });

  test("wait for an NF, follow it when it moves, and fail closed when it is deleted", async () => {
    const fleet = await startFleet(kind);
    await fleet.apply(HOSTS);
    await fleet.submit(chain("h1", "w", "h2").map((each) => ({ ...each, spec: { ...each.spec, priority: 1 } })));
    await fleet.apply(rule("bypass", "h1", "h2"));
    expect((await fleet.get("FlowRule", "from-h1")).status.phase).toBe("Pending");

    for (const targetName of ["s2", "s3"]) {
      await fleet.apply(nf("w", { targetName }));
      await fleet.expectDelivery("s1:1", frame(), "s3:1");
      expect((await fleet.inspect("NetworkFunction", "w")).counters).toMatchObject([{ index: 1, packets: 1 }]);
      expect(pathsOf(await fleet.get("FlowRule", "from-h1"))).toEqual([`s1>${targetName}`]);
    }

    await fleet.delete("NetworkFunction", "w");
    await fleet.expectDrop("s1:1", frame(), fleet.droppedBy("from-h1"));
  });

  test("take the cheapest path, and lose nothing when it changes or a hop is inserted", async () => {
    const fleet = await startFleet(kind);
    await fleet.apply(HOSTS, chain("h1", "h2"));
    expect(pathsOf(await fleet.get("FlowRule", "from-h1"))).toEqual(["s1>s3"]);

    await expectNoLoss(fleet, "s1:1", "s3:1", async () => {
      await fleet.apply(link("slow", "s1:13", "s3:13", { bandwidth: "100Mbps" }));
      expect(pathsOf(await fleet.get("FlowRule", "from-h1"))).toEqual(["s1>s2>s3"]);
      await fleet.apply(nf("w", { targetName: "s2" }), chain("h1", "w", "h2"));
      await expect.poll(async () => (await fleet.get("FlowRule", "from-h1")).status.spareLegs).toBeUndefined();
    });
    expect((await fleet.inspect("FlowRule", "from-w")).traffic.packets).toBeGreaterThan(0);
  });
});
