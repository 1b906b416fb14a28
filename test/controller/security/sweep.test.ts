import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { clientOf, connectTo, list } from "../../../client/rpc.ts";
import { AgentService } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { BackupService } from "../../../proto/gen/p4fleet/v1/backup_pb.ts";
import { FleetService } from "../../../proto/gen/p4fleet/v1/fleet_pb.ts";
import { TokenService } from "../../../proto/gen/p4fleet/v1/token_pb.ts";
import { KIND_NAMES } from "../../../resources/kinds.ts";
import { startFleet } from "../../support/live-fleet.ts";
import { issue, submitting } from "../../support/lone-controller.ts";
import { chain, denyPort, deployment, endpoint, manifest, nf, rule } from "../../support/manifests.ts";

const inside = (namespace, ...manifests) =>
  manifests.flat().map((each) => ({ ...each, metadata: { ...each.metadata, namespace } }));

const asText = (value) => JSON.stringify(value, (_, each) => (typeof each === "bigint" ? String(each) : each));
const outcomeOf = (call) => call.then(asText, ({ message }) => message);

const graph = (name, from, to, spec = {}) =>
  manifest("ServiceGraph", name, {
    functions: { f: { p4File: "builtin:wire", ...spec } },
    links: [
      { from, to: "f:in", bandwidth: "900Mbps" },
      { from: "f:out", to, bandwidth: "900Mbps" },
    ],
  });

/** Everything of namespace `covert` has that word in its name. The tenant has `default`, where targets' Events are. */
async function startNeighbours() {
  const fleet = await startFleet("embedded", { switches: { s1: {}, s2: {} }, cables: [["s1:11", "s2:11"]] });
  const ports = { a: "s1:1", b: "s2:1", c: "s1:2", d: "s2:2" };
  await fleet.apply(
    inside(
      "covert",
      Object.entries(ports).map(([name, port]) => endpoint(`covert-${name}`, port)),
      denyPort("covert-acl", 22),
      nf("covert-fw", { p4File: "builtin:firewall", configRef: "covert-acl", targetName: "s1", allowStateReset: true }),
      chain("covert-a", "covert-fw", "covert-b"),
      graph("covert-graph", "covert-c", "covert-d"),
      deployment("covert-pool", 2),
    ),
  );
  await fleet.apply(
    endpoint("a", "s1:3"),
    endpoint("b", "s2:3"),
    nf("own", { targetName: "s1" }),
    chain("a", "own", "b"),
  );
  const access = await issue(fleet.controller.admin, { name: "alice", role: "tenant", namespace: "default" });
  return { fleet, access, client: connectTo(access) };
}

const everythingIn = (fleet, namespace) =>
  Promise.all(KIND_NAMES.map((kind) => fleet.list(kind, namespace))).then((all) =>
    all.flat().filter(({ metadata }) => metadata.namespace === namespace),
  );

test("no answer or refusal tells a tenant of another's resources or a switch's address, and none changes them", async () => {
  const { fleet, client } = await startNeighbours();
  const theirs = await everythingIn(fleet, "covert");
  const submit = submitting(client);
  const told = [];
  const ask = async (call) => told.push(await outcomeOf(call));
  const readAll = async () => {
    for (const kind of KIND_NAMES) {
      const reference = { kind };
      await ask(client.list({ reference }));
      await ask(client.inspect({ reference, entries: true }));
      await ask(client.watch({ reference })[Symbol.asyncIterator]().next());
    }
    for (const { metadata } of await list(client, { kind: "nf" }))
      await ask(client.explain({ reference: { name: metadata.name } }));
    for (const name of ["own", "covrt-fw", "covrt-pool"]) {
      const selection = { reference: { name } };
      await ask(client.readRegisters({ selection }));
      await ask(client.writeRegisters({ selection, change: { case: "reset", value: true } }));
    }
    for (const target of ["s1", "s2"]) await ask(client.survey({ target }));
    await ask(client.sync({}));
  };

  // Near misses of the other's names, which a "did you mean" would complete.
  const probes = [
    nf("n1", { configRef: "covrt-acl" }),
    nf("n2", { reservation: "covrt" }),
    deployment("crowd", 40),
    rule("r1", "covrt-a", "covrt-fw:in"),
    graph("g1", "covrt-c", "covrt-d"),
    graph("g2", "a", "b", { priority: 9 }),
    manifest("ScalingPolicy", "p1", { targets: ["covrt-pool"], maxInstances: 3 }),
    manifest("ReservationPolicy", "p2", { lease: "covrt", startActions: ["covrt-pool"] }),
  ];
  const lease = manifest("Lease", "l", {
    start: "now",
    end: "2100-01-01T00:00:00Z",
    reservations: [{ id: "all", resourceType: "physical_host", min: 2 }],
  });
  for (const each of [...probes, lease]) await ask(submit([each], { dryRun: true }));
  for (const each of probes.filter(({ metadata }) => metadata.name !== "crowd")) await ask(submit([each]));
  await fleet.sync();
  await readAll();

  // Their very names, in the tenant's own namespace. The refusals repeat them, so they are not kept.
  for (const { kind, metadata } of theirs) {
    for (const reference of [
      { kind, name: metadata.name },
      { kind, name: `covert/${metadata.name}` },
    ]) {
      await expect(client.delete({ references: [reference] })).rejects.toThrow(/there is no|permission denied/);
      const edit = '{"verb":"label","set":{"x":"y"},"remove":[],"overwrite":true}';
      await expect(client.edit({ references: [reference], edit })).rejects.toThrow(/there is no|permission denied/);
      expect(await list(client, reference)).toEqual([]);
    }
  }
  await expect(client.survey({ target: "s1", namespace: "covert" })).rejects.toThrow(/permission denied/);
  const specs = (all) => all.filter(({ kind }) => kind !== "Event").map(({ metadata, spec }) => [metadata.uid, spec]);
  expect(specs(await everythingIn(fleet, "covert"))).toEqual(specs(theirs));

  await fleet.stopSwitch("s1");
  await readAll();

  const programs = theirs.flatMap(({ metadata, status }) =>
    metadata.name === "covert-fw" ? status.placement.program : [],
  );
  const secrets = ["covert", "127.0.0.1", ...programs, ...theirs.map(({ metadata }) => metadata.uid)];
  expect(told.filter((text) => secrets.some((secret) => text.includes(secret)))).toEqual([]);
  expect(told.filter((text) => /its log says more|rate limit/.test(text))).toEqual([]);
});

test("no page or other service is open to a tenant, and no token is in an answer, a log or the controller's records", async () => {
  const { fleet, access } = await startNeighbours();
  const { address, token: adminToken } = fleet.controller.admin;
  const tokens = [adminToken, fleet.controller.agent.token, access.token, "a-mistyped-token"];
  const told = [];
  const call = async (token, path, body) => {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const answer = await fetch(address + path, { method: body ? "POST" : "GET", headers, body });
    told.push(await answer.text());
    return answer.status;
  };
  const pathsOf = (...services) =>
    services.flatMap(({ typeName, methods }) => methods.map(({ name }) => `/${typeName}/${name}`));

  for (const path of ["/metrics", ...pathsOf(TokenService, BackupService, AgentService)]) {
    expect(await call(access.token, path, "{}"), path).toBe(403);
  }
  for (const token of tokens) {
    for (const path of ["/", "/dashboard/", "/healthz", "/readyz", "/nothing"]) await call(token, path);
    for (const path of pathsOf(FleetService, TokenService, BackupService, AgentService))
      await call(token, path, "{not json");
  }
  expect(told.join()).not.toContain("covert");

  await call(adminToken, "/metrics");
  told.push(asText(await clientOf(TokenService, fleet.controller.admin).listTokens({})));
  const folder = join(fleet.folder, "controller");
  const files = readdirSync(folder, { recursive: true }).filter((file) => /\.(mdb|jsonl)$/.test(file));
  const written = [
    ...told,
    ...fleet.logLines,
    ...files.map((file) => readFileSync(join(folder, file), "latin1")),
  ].join();
  for (const token of tokens) expect(written.includes(token)).toBe(false);
});
