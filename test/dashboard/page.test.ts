import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { expect, onTestFinished, test } from "vitest";
import { recordEvent } from "../../controller/state/events.ts";
import { TokenService } from "../../proto/gen/p4fleet/v1/token_pb.ts";
import { Rig } from "../controller/workloads/rig.ts";
import { frame } from "../support/frames.ts";
import { startFleet } from "../support/live-fleet.ts";
import { chain, deployment, endpoint, link, manifest, nf, rule } from "../support/manifests.ts";
import { eventually, inChromium } from "./browser.ts";
import { chainGraph, largeFleet, stage } from "./staged-fleet.ts";

const inHours = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString();
const lease = (name, start, end, reservation) =>
  manifest("Lease", name, { start, end, reservations: [{ id: name, ...reservation }] });
const addressOf = ({ controller: { admin } }, token = admin.token) => `${admin.address}/dashboard/#token=${token}`;
function tokensOf({ controller: { admin } }) {
  const asAdmin = (next) => (request) => {
    request.header.set("authorization", `Bearer ${admin.token}`);
    return next(request);
  };
  return createClient(
    TokenService,
    createConnectTransport({ baseUrl: admin.address, httpVersion: "1.1", interceptors: [asAdmin] }),
  );
}
const overlap = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const overlapping = (boxes) => boxes.filter((a) => boxes.some((b) => overlap(a, b)));

inChromium("the dashboard", (open) => {
  test("shows a live fleet: where NFs sit, a graph's path and load, what is Pending and why, and leases", async () => {
    const fleet = await startFleet("embedded");
    const { page, drawn, names, text, shoot, requests } = await open(addressOf(fleet));
    await eventually(() => names(".target")).toEqual(["s1", "s2", "s3"]);

    const places = { firewall: { targetName: "s1" }, nat: { targetName: "s2" } };
    await fleet.apply(
      [endpoint("clients", "s1:1"), endpoint("servers", "s3:1"), endpoint("db", "s1:2"), endpoint("vault", "s3:2")],
      chainGraph("web", ["clients", "firewall", "nat", "servers"], "200Mbps", places),
      chainGraph("backup", ["db", "limiter", "vault"], "700Mbps", { limiter: { targetName: "s3" } }),
      nf("monitor", { targetName: "s2" }),
    );
    await fleet.submit(
      nf("dpi", { targetSelector: { arch: "tna" } }),
      lease("class", "now", inHours(3), { resourceType: "virtual_instance", amount: 2 }),
      lease("finals", inHours(5), inHours(9), { resourceType: "physical_host", min: 2 }),
      lease("nightly", inHours(10), inHours(16), { resourceType: "virtual_instance", amount: 6 }),
    );
    await eventually(() => text("leases")).toMatch(/class\s+2 instances\s+finals\s+2 targets\s+nightly/);
    await eventually(() => text("waiting")).toMatch(/NF dpi\s+Pending\s+0\/3 targets fit/);
    const [monitor] = await drawn('.nf[name = "default/monitor"]');
    const [s2] = await drawn('.target[name = "s2"]');
    expect(
      monitor.left > s2.left && monitor.right < s2.right && monitor.top > s2.top && monitor.bottom < s2.bottom,
    ).toBe(true);
    expect(await drawn(".link.busy")).toMatchObject([{ label: expect.stringMatching(/70% booked$/) }]);

    const traffic = setInterval(() => fleet.send("s1:1", frame({ bytes: 1500 })), 10);
    onTestFinished(() => clearInterval(traffic));
    const measured = async () => (await drawn(".link")).filter(({ label }) => /bps now\n20% booked/.test(label));
    await eventually(measured).toHaveLength(2);
    await shoot("small");
    await page.locator("#graphs").getByRole("link", { name: "web" }).click();
    await eventually(() => text("details")).toMatch(/s1 › s2, 200\sMbps[\s\S]*s2 › s3, 200\sMbps/);
    expect(await names(".link.lit")).toEqual(
      (await fleet.get("ServiceGraph", "web")).status.paths.flatMap(({ cables }) => cables).sort(),
    );
    expect(await drawn(".nf.lit")).toHaveLength(2);
    await shoot("small-path");
    await page.goto(`${addressOf(fleet).split("#")[0]}#kind=Link&name=${(await names(".link.lit"))[0]}`);
    await eventually(() => text("details")).toMatch(/bps now\s+peak [\d.]+\s.bps/);
    await shoot("small-link");
    clearInterval(traffic);

    await page.locator("#waiting").getByRole("link", { name: "dpi" }).click();
    await eventually(() => text("details")).toMatch(/s1, s2, s3\s+.*(arch|selector)/i);
    await shoot("small-pending");
    const [now] = await drawn('.nf[name = "default/monitor"]');
    await page.mouse.click((now.left + now.right) / 2, (now.top + now.bottom) / 2);
    await eventually(() => text("details")).toMatch(/monitor\s+Running[\s\S]*s2, slot/);

    const { address, token } = fleet.controller.admin;
    expect([page.url(), ...requests, ...fleet.logLines].filter((each) => each.includes(token))).toEqual([]);
    expect(requests.filter((url) => !url.startsWith(address))).toEqual([]);
  });

  test("shows a viewer an NF's entries, counters and registers, a rule's counters, and the history of their rates", async () => {
    const fleet = await startFleet("embedded", { switches: { s1: {} } });
    const denied = (count) => {
      const entries = Array.from({ length: count }, (_, at) => ({
        match: { dstPort: 1 + at },
        priority: 1,
        action: "deny",
      }));
      return manifest("NetworkFunctionConfig", "acl", { tables: { acl: { entries } } });
    };
    await fleet.apply(
      [endpoint("h1", "s1:1"), endpoint("h2", "s1:2"), denied(60)],
      [
        nf("fw", { p4File: "builtin:firewall", configRef: "acl" }),
        nf("track", { p4File: "builtin:stateful-firewall" }),
      ],
      chain("h1", "fw", "track", "h2"),
    );
    const { token } = await tokensOf(fleet).issue({ holder: { name: "screen", role: "viewer" } });
    const { page, text, shoot } = await open(`${addressOf(fleet, token)}&kind=NetworkFunction&name=default/fw`);
    const traffic = setInterval(() => fleet.send("s1:1", frame({ dstPort: 1 })), 20);
    onTestFinished(() => clearInterval(traffic));
    await eventually(() => text("details")).toMatch(/acl\s+60 entries.*deny\(\).*and 46 more\s+The page has only 50/s);
    await eventually(() => text("details")).toMatch(/packets, [\d,]+ bytes\s+[\d.]+\s.bps now\s+peak/);
    await shoot("entries");

    await fleet.expectDelivery("s1:1", frame({ dstPort: 80 }), "s1:2");
    await page.goto(page.url().replace("fw", "track"));
    await eventually(() => text("details")).toMatch(/REGISTERS.*\s1 of [\d,]+ cells not zero\s+\[\d+\] = \w+/s);
    await shoot("registers");
    await page.goto(page.url().replace("NetworkFunction", "FlowRule").replace("track", "from-fw"));
    await eventually(() => text("details")).toMatch(/Forwarded\s+1 packet, 100 bytes\s+Dropped\s+0 packets/);
    await fleet.stopAgent("s1");
    await eventually(() => text("details")).toMatch(/COUNTERS\s+s1 cannot be read/);
  });

  test("outlasts a reload and a restart of the controller", async () => {
    const fleet = await startFleet("embedded", { switches: { s1: {} } });
    const { page, names, text } = await open(addressOf(fleet));
    await eventually(() => text("connection")).toBe("Live");
    await page.reload();
    await eventually(() => names(".target")).toEqual(["s1"]);

    await fleet.controller.stop();
    await eventually(() => text("connection")).toContain("Reconnecting");
    expect(await names(".target")).toEqual(["s1"]);
    await fleet.startController();
    await fleet.submit(nf("later"));
    await eventually(() => names(".nf")).toEqual(["default/later"]);
    expect(await text("connection")).toBe("Live");
  });

  test("shows nothing without a token, a tenant's own NFs with one, and nothing once that is revoked", async () => {
    const fleet = await startFleet("embedded", { switches: { s1: {} } });
    const wire = { p4File: "builtin:wire" };
    await fleet.apply(nf("theirs"), manifest("NetworkFunction", "mine", wire, { namespace: "red" }));
    const [{ address }, tokens] = [fleet.controller.admin, tokensOf(fleet)];
    const tenant = await tokens.issue({ holder: { name: "alice", role: "tenant", namespace: "red" } });

    const { page, names, text } = await open(address);
    await eventually(() => text("notice")).toMatch(/needs a token.*p4fleet dashboard/);
    await page.goto(addressOf(fleet, tenant.token));
    await eventually(() => names(".nf")).toEqual(["red/mine"]);
    await page.goto(`${address}/dashboard/#kind=P4Target&name=s1`);
    await eventually(() => text("details")).toContain("1 of 8 in use by you; other tenants' are not shown");
    await page.goto(`${address}/dashboard/#namespace=default`);
    await eventually(() => text("waiting")).toContain("This token may not see Graphs, NFs, Rules");
    await tokens.revoke({ name: "alice" });
    await eventually(() => text("notice")).toMatch(/does not know this token.*p4fleet dashboard/);
    expect(await names("node")).toEqual([]);
    expect(await text("events")).toBe("");
  });

  test("marks a standby, and gives the age of its checkpoint as that changes", async () => {
    const fleet = await startFleet("embedded", { switches: { s1: {}, s2: {} } });
    await fleet.apply(deployment("fw", 1, { p4File: "builtin:rate-limiter" }, { standby: 1 }));
    const { page, names, text } = await open(addressOf(fleet));
    await eventually(() => names(".nf.standby")).toHaveLength(1);
    await page.getByLabel("Find").fill((await names(".nf.standby"))[0].replace("default/", ""));
    await page.keyboard.press("Enter");
    await eventually(() => text("details")).toMatch(/Standby[\s\S]*fw-\w+-0: \w+, [\d.]+m?s old/);
    const first = await text("details");
    await eventually(() => text("details")).not.toBe(first);
  });

  test("keeps 200 targets apart and readable, and comes closer for the one that is looked for", async () => {
    const { page, drawn, names, text, shoot } = await open(await stage(await largeFleet()));
    await eventually(() => text("summary")).toContain("199/200 targets ready");
    await shoot("large");
    const targets = await drawn(".target");
    expect(overlapping(targets)).toEqual([]);
    expect(Math.min(...targets.map(({ fontPx }) => fontPx))).toBeGreaterThan(7);
    expect(await names(".target.full")).toEqual(["leaf77"]);
    expect(await names(".link.down")).toEqual(["leaf9-hub9"]);

    await page.locator("#graphs").getByRole("link", { name: "video" }).click();
    await eventually(() => names(".target.lit")).toEqual(["core0", "core1", "core2", "hub0", "hub7", "leaf0", "leaf7"]);
    await shoot("large-path");
    await page.getByLabel("Find").fill("hub7");
    await page.keyboard.press("Enter");
    await eventually(() => names(".target.lit.near")).toEqual(["hub7"]);
    await shoot("large-near");
  });

  test("leaves targets where they are when one joins, and gives it room of its own", async () => {
    const numbered = (prefix, count) => Array.from({ length: count }, (_, at) => `${prefix}${at}`);
    const [spines, leaves] = [numbered("spine", 2), numbered("leaf", 10)];
    const rig = new Rig(Object.fromEntries([...spines, ...leaves, "alone"].map((name) => [name, 8])));
    const links = spines.flatMap((spine, up) =>
      leaves.map((leaf, down) => link(`${spine}-${leaf}`, `${spine}:${down}`, `${leaf}:${up}`)),
    );
    await rig.apply(...links, ...numbered("nf", 6).map((name) => nf(name, { targetName: "leaf0" })));
    const { page, drawn, names, shoot } = await open(await stage(rig.fleet));
    await eventually(() => names(".target")).toHaveLength(13);
    const places = () =>
      page.locator("#map").evaluate((map) => map._cyreg.cy.$(".target").map((each) => each.position()));
    const before = await places();

    rig.addTarget("late", 8);
    rig.submit(link("late", "late:1", "spine0:99"));
    await eventually(() => names(".target")).toContain("late");
    await shoot("medium");
    expect(await places()).toEqual(expect.arrayContaining(before));
    expect(overlapping(await drawn(".target"))).toEqual([]);
  });

  test("draws what a token may see when it is refused targets, links, leases, events and counters", async () => {
    const rig = new Rig({ s1: 2, s2: 2, s3: 2, unused: 2 });
    await rig.apply(
      link("a", "s1:9", "s2:9"),
      link("b", "s2:8", "s3:8"),
      endpoint("h1", "s1:1"),
      endpoint("h2", "s3:1"),
    );
    await rig.apply(chainGraph("mine", ["h1", "fw", "h2"], "5Mbps"));
    const url = await stage(rig.fleet, ["P4Target", "Link", "Lease", "Event", "Inspect"]);
    const { drawn, names, text } = await open(`${url}&kind=ServiceGraph&name=default/mine`);
    await eventually(() => text("connection")).toBe("Live");
    expect(await names(".target")).toEqual(["s1", "s2", "s3"]);
    expect(await drawn(".link.lit")).toMatchObject([{ label: "5\u00a0Mbps booked" }, { label: "5\u00a0Mbps booked" }]);
    expect(await text("leases")).toContain("This token may not see leases.");
    expect(await text("events")).toContain("This token may not see events.");
  });

  test("counts every namespace's load in a view of one, and is truthful when it is refused or not answered", async () => {
    const rig = new Rig({ s1: 4, s2: 4 });
    await rig.apply(
      link("a", "s1:9", "s2:9", { bandwidth: "100Mbps" }),
      endpoint("h1", "s1:1"),
      endpoint("h2", "s2:1"),
    );
    await rig.apply(
      chainGraph("theirs", ["h1", "fw", "h2"], "70Mbps", { fw: { targetName: "s1" } }),
      manifest("NetworkFunction", "mine", { p4File: "builtin:wire", targetName: "s1" }, { namespace: "red" }),
    );
    let [refused, frozen, thaw] = [[], undefined, undefined];
    const listed = [];
    const beforeAnswer = ({ kind, name }) => {
      if (!name) listed.push(kind);
      return frozen;
    };
    const { drawn, text } = await open(
      `${await stage(rig.fleet, refused, beforeAnswer)}&namespace=red&kind=P4Target&name=s1`,
    );
    await eventually(() => text("details")).toContain("2 of 4 in use, 1 by other namespaces");
    expect(await drawn(".nf")).toMatchObject([{ label: "mine" }, { label: "1 in other namespaces" }]);
    expect(await drawn(".link.busy")).toMatchObject([{ label: "70% booked" }]);
    expect(listed).toEqual([...new Set(listed)]);

    frozen = new Promise((resolve) => {
      thaw = resolve;
    });
    await eventually(() => text("connection")).toBe("No answer");
    refused.push("NetworkFunction", "FlowRule", "ServiceGraph");
    thaw();
    await eventually(() => text("waiting")).toMatch(/may not see Graphs, NFs, Rules\.$/);
  });

  test("finds parts of any name, opens long lists, and keeps crowded things readable", async () => {
    const rig = new Rig({ s1: 1 });
    const hosts = [1, 2, 3, 4, 5, 6].map((port) => endpoint(`host-${port}`, `s1:${port}`));
    await rig.apply(...hosts, rule("web", "host-1", "host-2", { protocol: "tcp", tpDst: 80 }), deployment("many", 7));
    const at = (hours) => new Date(rig.fleet.now + hours * 3_600_000).toISOString();
    const instance = { resourceType: "virtual_instance", amount: 1 };
    rig.addTarget("s2", 1);
    rig.submit(
      lease("a-lease-with-a-long-name", at(1), at(3), instance),
      lease("next-year", at(9000), at(9002), instance),
    );
    await rig.settle({ until: () => rig.fleet.list("Lease").every(({ status }) => status.times) });
    const { page, drawn, text, shoot } = await open(await stage(rig.fleet));
    await page.clock.setFixedTime(rig.fleet.now);
    await eventually(() => text("leases")).toMatch(/next-year\s+1 instance, from \d{4}-/);
    expect((await page.locator(".bar").boundingBox()).width).toBeGreaterThan(100);
    expect((await drawn(".endpoint")).map(({ label }) => label).at(-1)).toBe("2 more");

    const find = async (words) => {
      await page.getByLabel("Find").fill(words);
      await page.keyboard.press("Enter");
    };
    await find("WE");
    await eventually(() => text("details")).toMatch(/Match\s+protocol=tcp\s+tpDst=80/);
    await find("many-3");
    await eventually(() => text("details")).toMatch(/^NF\s+Close\s+many-\w+-3/);
    await find("host-");
    await eventually(() => text("details")).toMatch(/host-1.*host-6/s);
    await shoot("crowded");
    await find("nowhere");
    await eventually(() => text("details")).toMatch(/No target, .* has this in its name/);
    await page.getByRole("link", { name: "Close" }).click();
    await eventually(() => text("details")).toBe("");
    await page.getByLabel("Find").press("Enter");
    await eventually(() => text("details")).toContain("nowhere");

    await page
      .locator("#waiting")
      .getByRole("button", { name: /and \d more/ })
      .click();
    await eventually(() => text("waiting")).toMatch(/many-\w+-6/);
  });

  test("shows markup in labels, events and its own address as text", async () => {
    const markup = '<b id="planted">bold</b>';
    const rig = new Rig({ s1: { slots: 1, labels: { note: markup } } });
    recordEvent(rig.fleet, rig.get("P4Target", "s1"), "Warning", markup, markup);
    const url = await stage(rig.fleet);
    const { page, text, faults } = await open(`${url}&kind=P4Target&name=s1`);
    await eventually(() => text("events")).toContain(`${markup} ${markup}`);
    expect(await text("details")).toContain(`note=${markup}`);
    await page.goto(`${url}&kind=Link&name=${encodeURIComponent(markup)}`);
    await eventually(() => text("details")).toContain(`${markup}\n`);
    expect(await page.locator("#planted").count()).toBe(0);

    expect(faults).toEqual([]);
    const planting = page
      .locator("#notice")
      .evaluate((notice, html) => notice.insertAdjacentHTML("beforeend", html), markup);
    await expect(planting).rejects.toThrow(/TrustedHTML/);
    await eventually(() => faults.splice(0)).toEqual([expect.stringContaining("TrustedHTML")]);
  });
});
