import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { generate } from "selfsigned";
import { expect, onTestFinished, test } from "vitest";
import { startAgent } from "../../../agent/agent.ts";
import { isLoopback } from "../../../base/loopback.ts";
import { startLocalSwitch } from "../../../bmv2/lab/local-switch.ts";
import { clientOf, connectTo, list } from "../../../client/rpc.ts";
import { suppliedIdentity } from "../../../controller/server/security/certificate.ts";
import { AgentService } from "../../../proto/gen/p4fleet/v1/agent_pb.ts";
import { BackupService } from "../../../proto/gen/p4fleet/v1/backup_pb.ts";
import { FleetService } from "../../../proto/gen/p4fleet/v1/fleet_pb.ts";
import { TokenService } from "../../../proto/gen/p4fleet/v1/token_pb.ts";
import { issue, startLoneController, submitting } from "../../support/lone-controller.ts";
import { manifest, nf } from "../../support/manifests.ts";
import { scratchFolder } from "../../support/scratch.ts";

const RED = { name: "alice", role: "tenant", namespace: "red" };

test("the CLI and an agent speak TLS with a certificate that the controller makes once", async () => {
  const first = await startLoneController({ tls: true });
  await first.stop();
  const { admin, agent: access, client } = await startLoneController({ tls: true, dataDir: first.dataDir });
  expect(admin).toMatchObject({ address: expect.stringMatching(/^https:/), ca: first.admin.ca });

  const local = await startLocalSwitch("embedded", { onTransmit() {} });
  const log = pino({ level: "silent" });
  const agent = await startAgent({
    name: "s1",
    controller: access,
    switch: { address: local.address, deviceId: 0n },
    dataDir: scratchFolder(),
    log,
  });
  onTestFinished(() => agent.stop().then(local.stop));
  await expect
    .poll(() => list(client, { kind: "P4Target" }))
    .toMatchObject([{ status: { conditions: [{ status: "True" }] } }]);

  const stranger = await startLoneController({ tls: true });
  await expect(list(connectTo({ ...admin, ca: stranger.admin.ca }), { kind: "Link" })).rejects.toThrow(
    /cannot trust the controller/,
  );
});

test("an operator's own certificate is used, and one with the wrong key is refused", async () => {
  const [own, other] = await Promise.all(
    [1, 2].map(() => generate([{ name: "commonName", value: "localhost" }], { keyType: "ec", algorithm: "sha256" })),
  );
  const { client, admin } = await startLoneController({
    tls: suppliedIdentity({ cert: own.cert, key: own.private }),
    advertise: "localhost",
  });
  expect(admin.address).toMatch(/^https:\/\/localhost:\d+$/);
  expect(await list(client, { kind: "Link" })).toEqual([]);
  expect(() => suppliedIdentity({ cert: own.cert, key: other.private })).toThrow(/matching pair/);
});

test("only hosts that no other machine can reach count as loopback, where TLS is optional", () => {
  expect(["127.0.0.1", "127.9.9.9", "::1", "[::1]", "localhost"].every(isLoopback)).toBe(true);
  expect(["0.0.0.0", "::", "10.0.0.1", "127.example.org", ""].filter(isLoopback)).toEqual([]);
});

test("a revoked token stops at once, its open watch included, and stays revoked after a restart", async () => {
  const { admin, dataDir, port, stop } = await startLoneController();
  const client = connectTo(await issue(admin, RED));
  const watch = client.watch({ reference: { kind: "nf" } })[Symbol.asyncIterator]();
  await watch.next();
  const ended = expect(watch.next()).rejects.toMatchObject({ code: "unavailable" });
  await clientOf(TokenService, admin).revoke({ name: "alice" });
  await ended;
  await stop();
  await startLoneController({ dataDir, port });
  await expect(list(client, { kind: "NetworkFunction" })).rejects.toMatchObject({ code: "unauthenticated" });
});

test("only an admin handles tokens, and no token is stored or logged", async () => {
  const { admin, dataDir, logLines } = await startLoneController();
  const alice = await issue(admin, RED);
  await expect(issue(alice, { name: "root", role: "admin" })).rejects.toMatchObject({ code: "permission_denied" });
  await submitting(connectTo(alice))([nf("a")]);
  const files = readdirSync(dataDir, { recursive: true }).filter((file) => /\.(mdb|jsonl)$/.test(file));
  const written = [...files.map((file) => readFileSync(join(dataDir, file), "latin1")), ...logLines].join();
  expect(written).toContain("alice");
  for (const { token } of [admin, alice]) expect(written).not.toContain(token);
});

test("a viewer reads every namespace and the metrics, and can change nothing", async () => {
  const { admin, submit } = await startLoneController();
  await submit([manifest("P4Target", "s1", {}), { ...nf("a"), metadata: { name: "a", namespace: "red" } }]);
  const viewer = await issue(admin, { name: "prometheus", role: "viewer" });
  const reference = { kind: "NetworkFunction", namespace: "red", name: "a" };
  const client = connectTo(viewer);
  expect(await list(client, { kind: "nf" })).toMatchObject([{ metadata: { namespace: "red" } }]);
  await list(client, { kind: "SchedulingPolicy" });
  await client.explain({ reference });
  await client.inspect({ reference: { kind: "P4Target" } });
  await client.survey({ target: "s1", namespace: "red" });

  const statusOf = async ({ address, token }, path, method = "POST") => {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    return (await fetch(address + path, { method, headers, body: method === "POST" ? "{}" : undefined })).status;
  };
  expect(await statusOf(viewer, "/metrics?counters=false", "GET")).toBe(200);
  expect(await statusOf(await issue(admin, RED), "/metrics", "GET")).toBe(403);
  const allowed = [];
  for (const { parent, name } of [FleetService, TokenService, BackupService, AgentService].flatMap(
    (it) => it.methods,
  )) {
    if ((await statusOf(viewer, `/${parent.typeName}/${name}`)) !== 403) allowed.push(name);
  }
  expect(allowed).toEqual(["List", "Watch", "Sync", "Inspect", "ReadRegisters", "Explain", "Survey"]);
});

test("an agent's name is its own until an admin revokes its credential", async () => {
  const { admin, agent, submit } = await startLoneController();
  const join = (access, name, letter) => clientOf(AgentService, access).join({ name, credential: letter.repeat(32) });
  await join(agent, "s1", "a");
  await submit([manifest("P4Target", "s1", {})]);
  await join(agent, "s1", "a");
  await expect(join(agent, "s1", "b")).rejects.toThrow(/token revoke agent\/s1/);
  await expect(join(agent, "s2", "a")).rejects.toThrow(/another's/);
  await expect(list(connectTo({ ...agent, token: "a".repeat(32) }), { kind: "Link" })).rejects.toMatchObject({
    code: "permission_denied",
  });
  await expect(join(await issue(admin, { name: "edge", role: "agent", target: "s9" }), "s8", "c")).rejects.toThrow(
    /is for target s9/,
  );

  await clientOf(TokenService, admin).revoke({ name: "agent/s1" });
  await join(agent, "s1", "b");
});

test("requests that are too large or too many are refused, and an admin's rate is not limited", async () => {
  const { admin, submit } = await startLoneController({ limits: { requestBytes: 10_000, callsPerSecond: 1 } });
  await expect(submit([nf("a")], { programs: [Buffer.alloc(1 << 20)] })).rejects.toThrow(/10000.*split it/);
  const burst = ({ address, token }) => {
    const request = {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: "{}",
    };
    return Promise.all(
      Array.from({ length: 100 }, () =>
        fetch(`${address}/p4fleet.v1.FleetService/Sync`, request).then(({ status }) => status),
      ),
    );
  };
  expect(new Set(await burst(await issue(admin, RED)))).toEqual(new Set([200, 429]));
  expect(new Set(await burst(admin))).toEqual(new Set([200]));
});

test("the audit log says who changed what, and leaves out what changed nothing", async () => {
  const { admin, dataDir, client } = await startLoneController();
  const submit = submitting(connectTo(await issue(admin, RED)));
  for (const priority of [1, 1, 2]) await submit([nf("a", { priority })]);
  await client.delete({ references: [{ kind: "nf", namespace: "red", name: "a" }] });
  const lines = readFileSync(join(dataDir, "audit.jsonl"), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(lines.map(({ by, verb, name }) => `${by} ${verb} ${name}`)).toEqual([
    "admin issued alice",
    "alice created a",
    "alice configured a",
    "admin deleted a",
  ]);
});
