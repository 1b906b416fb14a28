import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { packagePath } from "../../base/package-path.ts";
import { loadManifests } from "../../input/manifests.ts";
import { asking } from "../agent/controlled.ts";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { chain, config, deployment, endpoint, link, nf, rule } from "../support/manifests.ts";
import { traceAndSend, traceOn, uploaded } from "./agreement.ts";

const PATIENT = { timeout: 180_000 };
const example = async (...path) => (await loadManifests([packagePath("examples", ...path)])).manifests;

onEverySwitch("a trace agrees with real packets", (kind) => {
  test("on a split, a denied port, a port with no rule and a missing NF, and counts nothing", PATIENT, async () => {
    const fleet = await startFleet(kind);
    await fleet.apply(
      [endpoint("h1", "s1:1"), endpoint("h2", "s2:1"), endpoint("h3", "s3:1")],
      await example("lab", "chain.yaml"),
      await example("lab", "web-split.yaml"),
      rule("no-vlan-7", "h1", undefined, { priority: 9, vlanId: 7 }),
    );
    const counters = () => Promise.all([fleet.inspect("FlowRule", "web-to-h2"), fleet.inspect("nf", "web")]);
    const untouched = await counters();
    await traceOn(fleet.client, "h1", { tpDst: 80 });
    expect(await counters()).toEqual(untouched);

    const web = await traceAndSend(fleet, "h1", { tpDst: 80 });
    expect(web.names("rule")).toEqual(["h1-to-firewall", "firewall-to-web", "web-to-h2"]);
    expect(web.all("cable").map(({ to }) => to)).toEqual(["s3:13", "s2:12"]);
    expect((await fleet.inspect("FlowRule", "web-to-h2")).traffic.packets).toBe(1);
    for (const flags of [{ protocol: "arp" }, { nwDst: "fd00::2", vlanId: 8 }]) {
      expect((await traceAndSend(fleet, "h1", flags)).names("function")).toEqual(["firewall", "wire"]);
    }

    const denied = async () => (await fleet.inspect("nf", "firewall")).entries.find(({ match }) => match).packets;
    const telnet = await traceAndSend(fleet, "h1", { tpDst: 23 }, denied);
    expect(readFileSync(packagePath("docs", "trace.md"), "utf8")).toContain(telnet.text);
    expect(telnet.verdict).toBe("dropped at firewall: an entry of table acl ran deny");
    expect(telnet.all("table").at(-1).entry).toEqual({ match: { protocol: "6", dstPort: "23" }, priority: 10 });

    const tagged = await traceAndSend(fleet, "h1", { vlanId: 7 }, fleet.droppedBy("no-vlan-7"));
    expect(tagged.verdict).toBe("dropped at s1: FlowRule no-vlan-7 says DROP");
    const stray = await traceAndSend(fleet, "s3:1", {}, fleet.unmatchedOn("s3"));
    expect(stray.verdict).toBe("dropped at s3: no FlowRule from h3 matches it");

    await fleet.delete("NetworkFunction", "wire");
    const lost = await traceAndSend(fleet, "h1", {}, fleet.droppedBy("firewall-to-wire"));
    expect(lost.verdict).toBe(
      "dropped at s1: FlowRule firewall-to-wire cannot send to wire:in: there is no NF called wire",
    );
  });

  test("on the replica that a flow takes, a rewrite, copies, and a Dedicated target", PATIENT, async () => {
    const cables = [
      ["s1:21", "d1:1"],
      ["d1:2", "s1:22"],
    ];
    const fleet = await startFleet(kind, { switches: { s1: {}, d1: { mode: "dedicated" } }, cables });
    const copying = uploaded("copying");
    const copier = [
      config("copier", {
        multicastGroups: [{ id: 1, replicas: [1, 2, 9] }],
        cloneSessions: [{ id: 1, replicas: [2] }],
      }),
      nf("copier", { p4File: copying.p4File, configRef: "copier", ports: { in: 3, a: 1, b: 2 }, targetName: "s1" }),
    ];
    await fleet.apply(
      [1, 2, 3, 4, 5, 6].map((port) => endpoint(`h${port}`, `s1:${port}`)),
      cables.map((ends, at) => link(`cable${at}`, ...ends)),
    );
    await fleet.client.apply({ resources: copier.map((each) => JSON.stringify(each)), programs: [copying.packed] });
    await fleet.apply(
      [deployment("pool", 2, { targetName: "s1" }), ...chain("h3", "pool", "h4")],
      [nf("whole", { p4File: "builtin:firewall", targetName: "d1" }), ...chain("h4", "whole", "h3")],
      [rule("copy", "h5", "copier:in"), rule("a", "copier:a", "h5"), rule("b", "copier:b", "h6")],
    );
    // Last, since nothing is placed beside an NF with registers.
    await fleet.apply(await example("library", "nat.yaml"));

    const taken = new Map();
    for (let tpSrc = 1000; tpSrc < 1004; tpSrc++) {
      const flow = await traceAndSend(fleet, "h3", { tpSrc });
      const [replica] = flow.names("function");
      expect(flow.all("rule")[0].replica).toBe(replica);
      taken.set(replica, (taken.get(replica) ?? 0) + 1);
    }
    for (const [name, packets] of taken)
      expect((await fleet.inspect("nf", name)).counters).toMatchObject([{ packets }]);

    const nat = await traceAndSend(fleet, "h1", { tpDst: 443 });
    expect(nat.text).toMatch(/sets +frame_ipv4\.src: 10\.0\.0\.1 -> 10\.0\.0\.100/);
    expect(nat.notes.join()).toMatch(/nat-nf\S+ keeps state: this started from its live registers/);

    // The first byte asks copying.p4 for something, and the second names the group and the session.
    const ask = (request, id = "01") => traceAndSend(fleet, "h5", { hex: `${request}${id}`.padEnd(120, "0") });
    const multicast = await ask("01");
    expect(multicast.text).toMatch(/copy 2 of 3, by multicast\n( {2}\| .*\n)+? {2}\| Delivered +to h6/);
    expect(multicast.verdict).toBe(
      "3 copies: 1 delivered to h5; 1 delivered to h6; 1 dropped at s1: it was sent to copier:9, which is not among the NF's ports",
    );
    expect((await ask("01", "02")).verdict).toContain("multicast group 2 has no replicas");
    const busy = await ask("16");
    expect(busy.all("copy").map(({ cause }) => cause)).toEqual(["clone", "clone"]);
    expect(busy.all("remark")).toMatchObject([{ text: "recirculates it" }]);
    expect((await ask("08")).all("remark")).toMatchObject([{ text: "resubmits it" }]);

    const whole = await traceAndSend(fleet, "h4", {});
    expect(whole.all("function")).toMatchObject([{ name: "whole", target: "d1", port: "in" }]);
    expect(whole.names("cable")).toEqual(["cable0", "cable1"]);
    expect(whole.verdict).toBe("delivered to h3");
  });

  test("on packets and digests for an NF's own controller, Shared and Dedicated", PATIENT, async () => {
    const cables = [
      ["s1:21", "d1:1"],
      ["d1:2", "s1:22"],
    ];
    const fleet = await startFleet(kind, { switches: { s1: {}, d1: { mode: "dedicated" } }, cables });
    const { p4File, packed } = uploaded("controlled");
    await fleet.apply(
      [1, 2, 3, 4].map((port) => endpoint(`h${port}`, `s1:${port}`)),
      cables.map((ends, at) => link(`cable${at}`, ...ends)),
    );
    const nfs = [
      config("copies", { cloneSessions: [{ id: 1, replicas: [255] }] }),
      nf("shared", { p4File, configRef: "copies", targetName: "s1" }),
      nf("whole", { p4File, configRef: "copies", targetName: "d1" }),
    ];
    await fleet.client.apply({ resources: nfs.map((each) => JSON.stringify(each)), programs: [packed] });
    await fleet.apply(chain("h1", "shared", "h2"), chain("h3", "whole", "h4"));

    for (const [from, name, to] of [
      ["h1", "shared", "h2"],
      ["h3", "whole", "h4"],
    ]) {
      const unheard = async () => (await fleet.inspect("nf", name)).losses?.toController ?? 0;
      const ask = (order, dropped) =>
        traceAndSend(fleet, from, { hex: asking(order, { key: 7 }).toString("hex") }, dropped);
      const punted = await ask("punt", unheard);
      expect(punted.outcomes).toEqual([{ kind: "controller", name }]);
      expect(punted.text).toContain(`Packet-in  to the controller of ${name}`);
      const copied = await ask("copy", unheard);
      expect(copied.verdict).toBe(`2 copies: 1 delivered to ${to}; 1 sent to the controller of ${name}`);
      expect((await ask("digest")).text).toMatch(/digest +sighting_t: key=7 port=1 verdict=2/);
      expect((await ask("stray", unheard)).outcomes).toMatchObject([{ kind: "dropped" }]);
    }
  });
});
