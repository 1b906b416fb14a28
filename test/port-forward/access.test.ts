import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { startAgent } from "../../agent/agent.ts";
import { packagePath } from "../../base/package-path.ts";
import { startLocalSwitch } from "../../bmv2/lab/local-switch.ts";
import { LeaderResolver } from "../../client/leader-resolver.ts";
import { clientOf, connectTo } from "../../client/rpc.ts";
import { AGENT_END_PATH, dialTunnel, P4RUNTIME_PATH } from "../../client/tunnel.ts";
import { waitUntilInEffect } from "../../client/waiting.ts";
import { TokenService } from "../../proto/gen/p4fleet/v1/token_pb.ts";
import { connect } from "../bmv2/switch/rig.ts";
import { ETCD_NOTE, hasEtcd, startEtcd } from "../support/etcd.ts";
import { issue, startLoneController, submitting } from "../support/lone-controller.ts";
import { nf } from "../support/manifests.ts";
import { scratchFolder } from "../support/scratch.ts";
import { advisory, forward, groupsOf, insertGroups, startSubject } from "./rig.ts";

async function dial(access, path, query) {
  const leaders = new LeaderResolver(access);
  const { signal } = new AbortController();
  const { socket } = await dialTunnel({ controllers: access, leaders, token: access.token, path, query, signal });
  onTestFinished(() => socket.terminate());
  return socket.on("message", () => {});
}

const tenant = (fleet, name, namespace) => issue(fleet.controller.admin, { name, role: "tenant", namespace });

test("a tenant reaches only its own NFs, is audited, and is cut off when its token is revoked", async () => {
  const fleet = await startSubject();
  const [alice, bob] = [await tenant(fleet, "alice", "default"), await tenant(fleet, "bob", "other")];
  await expect(fleet.forward({ access: bob })).rejects.toThrow(/permission denied: this is in namespace default/);
  await expect(fleet.forward({ access: bob, namespace: "other" })).rejects.toThrow(/there is no NetworkFunction/);
  await expect(fleet.forward({ access: fleet.controller.agent })).rejects.toThrow(/permission denied/);
  await expect(fleet.forward({ access: { ...bob, token: "mistyped" } })).rejects.toThrow(/does not know this token/);
  await expect(fleet.forward({ nf: "target/s1" })).rejects.toThrow(/a P4Target has no P4Runtime server/);
  await expect(dial(alice, AGENT_END_PATH, { ticket: "x" })).rejects.toThrow(/permission denied/);
  const { credential } = JSON.parse(readFileSync(join(fleet.folder, "agents", "s1", "state.json"), "utf8"));
  await expect(dial({ ...alice, token: credential }, AGENT_END_PATH, { ticket: "x" })).rejects.toThrow(/no user/);

  const forwarder = await fleet.forward({ access: alice });
  const client = await forwarder.primary();
  const audit = readFileSync(join(fleet.folder, "controller", "audit.jsonl"), "utf8")
    .trim()
    .split("\n");
  expect(audit.map((line) => JSON.parse(line)).filter(({ verb }) => verb === "port-forward")).toMatchObject([
    { by: "alice", role: "tenant", kind: "NetworkFunction", namespace: "default", name: "subject" },
  ]);

  await clientOf(TokenService, fleet.controller.admin).revoke({ name: "alice" });
  expect(await advisory(client.stream)).toBe("end UNAUTHENTICATED");
  expect(await forwarder.ended).toMatchObject({ code: "unauthenticated" });
  await (await fleet.forward()).primary();
});

test("a tenant's tokens share a bound on tunnels, which leaves others theirs", async () => {
  const fleet = await startSubject();
  const names = ["a", "b", "c", "d", "e"];
  await fleet.apply(names.map((name) => nf(name)));
  const [alice, carol] = [await tenant(fleet, "alice", "default"), await tenant(fleet, "carol", "default")];
  const open = (access, name) => dial(access, P4RUNTIME_PATH, { name, namespace: "default" });
  const sixteen = (name) => Promise.all(Array.from({ length: 16 }, () => open(alice, name)));
  const [first] = await sixteen("a");
  await expect(open(carol, "a")).rejects.toThrow(/namespace default has 16 tunnels to this NF/);
  for (const name of ["b", "c", "d"]) await sixteen(name);
  await expect(open(carol, "e")).rejects.toThrow(/namespace default has 64 tunnels/);
  await (await fleet.forward({ nf: "a" })).primary();

  // The agent hangs up on what is not a forwarder's frame, and that frees a tunnel.
  first.resume();
  first.send(Buffer.of(0xff, 0xff));
  await once(first, "close");
  await expect.poll(() => open(carol, "e").then(() => "open", String)).toBe("open");
});

test("a call that offers an upgrade to HTTP/2 is served as it is", async () => {
  const { address, token } = (await startLoneController()).admin;
  const headers = {
    authorization: `Bearer ${token}`,
    "content-type": "application/json",
    connection: "upgrade",
    upgrade: "h2c",
  };
  const call = request(`${address}/p4fleet.v1.FleetService/List`, { method: "POST", headers });
  const [response] = await once(call.end('{"reference":{"kind":"nf"}}'), "response");
  expect(response.resume().statusCode).toBe(200);
});

/** An agent of these controllers, which runs a wire called `subject`. */
async function startWire({ agent: controller, admin }) {
  const local = await startLocalSwitch("embedded", { onTransmit() {} });
  const options = { name: "s1", switch: { address: local.address, deviceId: 0n }, log: pino({ level: "silent" }) };
  const agent = await startAgent({ ...options, controller, dataDir: scratchFolder() });
  onTestFinished(() => agent.stop().then(local.stop));
  const { results } = await submitting(connectTo(admin))([nf("subject")]);
  await waitUntilInEffect(
    connectTo(admin),
    results.map(({ reference }) => reference),
    40_000,
  );
}

test("a tunnel runs under TLS, and only to a controller that is trusted", async () => {
  const [controller, stranger] = [await startLoneController({ tls: true }), await startLoneController({ tls: true })];
  await startWire(controller);
  expect(await insertGroups(await (await forward({ access: controller.admin })).primary(), [1])).toBe("OK");
  await expect(forward({ access: { ...controller.admin, ca: stranger.admin.ca } })).rejects.toThrow(/cannot trust/);
});

test.skipIf(!hasEtcd)(`a forwarder finds the leader through a standby, and follows it${ETCD_NOTE}`, async () => {
  const etcd = await startEtcd();
  onTestFinished(etcd.stop);
  const options = { etcd: { members: etcd.members, prefix: `/${randomUUID()}/` }, tls: true };
  const [leader, standby] = [await startLoneController(options), await startLoneController(options)];
  await startWire(standby);
  // Each of these files names one controller.
  const reader = (await forward({ access: standby.admin })).client();
  const client = await (await forward({ access: leader.admin })).primary();
  expect(await insertGroups(client, [1])).toBe("OK");
  await leader.stop();
  expect([await insertGroups(client, [2]), await groupsOf(reader)]).toEqual(["OK", [1, 2]]);
});

test("the command says where it listens, explains what it cannot do, and ends its streams when it is interrupted", async () => {
  const fleet = await startSubject();
  const config = join(fleet.folder, "controller", "admin.json");
  const child = spawn(process.execPath, [
    packagePath("dist/cli/main.js"),
    "port-forward",
    "subject",
    "0",
    "--config",
    config,
  ]);
  onTestFinished(() => child.kill("SIGKILL"));
  const [, address, port] = /^Forwarding P4Runtime from (127\.0\.0\.1:(\d+)) to subject\n/.exec(
    await once(child.stdout, "data"),
  );
  const client = connect(address, 3n);
  onTestFinished(client.close);
  const stream = client.openStream();
  expect(await advisory(stream)).toBe("OK 1");
  expect((await client.call("capabilities", {})).response.p4runtimeApiVersion).toBe("1.3.0");

  const refusals = [
    ["subject", port],
    ["subjct", "0"],
    ["subject", "0.0.0.0:9559"],
  ];
  expect(await Promise.all(refusals.map((args) => fleet.cli(["port-forward", ...args])))).toMatchObject([
    { status: 1, stderr: `error: cannot listen on ${address} (EADDRINUSE); choose another\n` },
    { status: 1, stderr: expect.stringMatching(/there is no NetworkFunction called subjct.*subject/) },
    { status: 2, stderr: expect.stringContaining("the address is always 127.0.0.1") },
  ]);

  child.kill("SIGINT");
  expect(await Promise.all([advisory(stream), once(child, "exit")])).toEqual(["end UNAVAILABLE", [0, null]]);
});
