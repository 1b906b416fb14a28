import { expect, test } from "vitest";
import { chainGraph } from "../dashboard/staged-fleet.ts";
import { frame } from "../support/frames.ts";
import { p4fleet, startFleet } from "../support/live-fleet.ts";
import { chain, denyPort, endpoint, nf, rule } from "../support/manifests.ts";
import { scrape, statusOf } from "./scrape.ts";

const WATCHED = { metricsListen: { host: "127.0.0.1", port: 0 } };

const agentAddress = ({ logLines }) => /serving metrics at (\S+)\/metrics/.exec(logLines.join(""))[1];
const scrapeController = ({ controller: { admin } }, query = "") =>
  scrape(`${admin.address}/metrics${query}`, admin.token);

/** On a loaded machine a switch may miss a scrape's deadline, and the scrape then says so. */
async function whole(take, flag) {
  let values: Awaited<ReturnType<typeof scrape>>;
  const isWhole = async () => {
    values = await take();
    return values(flag).every((read) => read === 1);
  };
  await expect.poll(isWhole).toBe(true);
  return values;
}

test("the controller and an agent report the same counters of rules and NFs, and forget what is deleted", async () => {
  const fleet = await startFleet("embedded", { switches: { s1: WATCHED } });
  await fleet.apply(
    [endpoint("h1", "s1:1"), endpoint("h2", "s1:2"), endpoint("h3", "s1:3")],
    [denyPort("acl", 23), nf("fw", { p4File: "builtin:firewall", configRef: "acl" })],
    nf("mon", { p4File: "builtin:monitor" }),
    [...chain("h1", "fw", "mon", "h2"), rule("sink", "h2")],
  );
  fleet.send("s1:1", frame({ dstPort: 23, bytes: 200 }));
  await fleet.expectDelivery("s1:1", frame({ bytes: 100 }), "s1:2");
  await fleet.expectDrop("s1:2", frame(), fleet.droppedBy("sink"));
  await fleet.expectDrop("s1:3", frame(), fleet.unmatchedOn("s1"));

  const uidOf = async (name) => ({ uid: (await fleet.get("FlowRule", name)).metadata.uid });
  const views = [
    ["p4fleet", () => scrapeController(fleet), (name) => ({ rule: name })],
    ["p4fleet_agent", () => scrape(`${agentAddress(fleet)}/metrics`), uidOf],
  ];
  for (const [prefix, take, ofRule] of views) {
    const values = await whole(take, `${prefix}_counters_read`);
    const of = (name, labels) => values(`${prefix}_${name}`, { target: "s1", ...labels });
    expect(of("rule_packets_total", await ofRule("from-h1"))).toEqual([2]);
    expect(of("rule_bytes_total", await ofRule("from-h1"))).toEqual([300]);
    expect(of("rule_dropped_packets_total", await ofRule("sink"))).toEqual([1]);
    expect(of("nf_entry_bytes_total", { namespace: "default", nf: "fw", table: "acl", priority: 1 })).toEqual([200]);
    expect(of("nf_counter_packets_total", { nf: "mon", counter: "protocols", index: 6 })).toEqual([1]);
    expect(of("target_lost_packets_total", { reason: "noRule" })).toEqual([1]);
    expect(of("port_received_bytes_total", { port: 1 })).toEqual([300]);
    expect(of("nf_ready")).toEqual([1, 1]);
    expect(values("process_resident_memory_bytes")).toHaveLength(1);
  }

  await fleet.delete("NetworkFunction", "fw");
  for (const [prefix, take] of views) {
    await expect.poll(async () => (await take())(`${prefix}_nf_ready`, { nf: "fw" })).toEqual([]);
    expect((await take())(`${prefix}_nf_entry_bytes_total`, { nf: "fw" })).toEqual([]);
  }
});

test("the controller reports targets, links with their bookings, and what is Pending", async () => {
  const fleet = await startFleet("embedded", { switches: { s1: {}, s2: {} }, cables: [["s1:9", "s2:9"]] });
  await fleet.apply(endpoint("a", "s1:1"), endpoint("b", "s2:1"), chainGraph("g", ["a", "b"], "8Mbps"));
  await fleet.submit(nf("homeless", { targetSelector: { arch: "tna" } }));
  const values = await scrapeController(fleet, "?counters=false");
  expect(values("p4fleet_target_ready")).toEqual([1, 1]);
  expect(values("p4fleet_target_allocatable", { resource: "slots" })).toEqual([8, 8]);
  expect(values("p4fleet_link_capacity_bytes_per_second")).toEqual([125e6]);
  expect(values("p4fleet_link_booked_bytes_per_second")).toEqual([1e6, 1e6]);
  expect(values("p4fleet_resources", { kind: "NetworkFunction", phase: "Pending" })).toEqual([1]);
  expect(values("p4fleet_resources", { kind: "NetworkFunction", phase: "Failed" })).toEqual([0]);
  expect(values("p4fleet_counters_read")).toEqual([]);
  expect(fleet.logLines.join("")).not.toContain("serving metrics");

  await fleet.stopAgent("s2");
  const connected = async () => (await scrapeController(fleet))("p4fleet_target_agent_connected", { target: "s2" });
  await expect.poll(connected).toEqual([0]);
  expect((await scrapeController(fleet))("p4fleet_counters_read", { target: "s2" })).toEqual([0]);
});

test("the controller's health needs no token, and its metrics need an admin's", async () => {
  const { admin, agent } = (await startFleet("embedded", { switches: {} })).controller;
  const bearing = ({ token }) => ({ headers: { authorization: `Bearer ${token}` } });
  expect(await statusOf(`${admin.address}/healthz`)).toBe(200);
  expect(await statusOf(`${admin.address}/readyz?verbose`)).toBe(200);
  expect(await statusOf(`${admin.address}/healthz`, { method: "POST" })).toBe(405);
  expect(await statusOf(`${admin.address}/metrics`)).toBe(401);
  expect(await statusOf(`${admin.address}/metrics`, bearing(agent))).toBe(403);
  expect(await statusOf(`${admin.address}/metrics`, bearing(admin))).toBe(200);
});

test("an agent is ready without its controller but not without its switch, and is healthy throughout", async () => {
  const fleet = await startFleet("embedded", { switches: { s1: WATCHED } });
  const address = agentAddress(fleet);
  await fleet.controller.stop();
  expect(await statusOf(`${address}/readyz`)).toBe(200);

  await fleet.stopSwitch("s1");
  await expect.poll(() => statusOf(`${address}/readyz`)).toBe(503);
  expect(await statusOf(`${address}/healthz`)).toBe(200);
  const values = await scrape(`${address}/metrics`);
  expect([values("p4fleet_agent_ready"), values("p4fleet_agent_counters_read")]).toEqual([[0], [0]]);

  await Promise.all([fleet.startSwitch("s1"), fleet.startController()]);
  await expect.poll(() => statusOf(`${address}/readyz`)).toBe(200);
});

test("an agent whose metrics port is taken or misspelt says so, and does not start", async () => {
  const { controller, folder } = await startFleet("embedded", { switches: {} });
  const taken = new URL(controller.admin.address).port;
  const flags = [
    "--config",
    `${folder}/controller/agent.json`,
    "--data",
    `${folder}/x`,
    "--switch",
    `127.0.0.1:${taken}`,
  ];
  const start = (listen) => p4fleet(["agent", "--name", "x", ...flags, "--metrics-listen", listen]);
  expect(await Promise.all([start(taken), start("nine")])).toMatchObject([
    {
      status: 1,
      stderr: expect.stringContaining(`cannot serve metrics on 127.0.0.1:${taken}: something else has that port`),
    },
    { status: 2, stderr: expect.stringContaining("write HOST:PORT") },
  ]);
});
