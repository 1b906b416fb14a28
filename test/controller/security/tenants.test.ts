import { expect, test } from "vitest";
import { inspect } from "../../../cli/inspect.ts";
import { connectTo, list } from "../../../client/rpc.ts";
import { builtinProgram } from "../../../p4/builtins.ts";
import { digestOf, packProgram } from "../../../p4/program.ts";
import { frame } from "../../support/frames.ts";
import { p4fleet, startFleet } from "../../support/live-fleet.ts";
import { issue, startLoneController, submitting } from "../../support/lone-controller.ts";
import { chain, deployment, endpoint, link, manifest, nf, rule } from "../../support/manifests.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { SimulatedFleet } from "../steering/simulated-fleet.ts";

const DENIED = { code: "permission_denied", message: expect.stringContaining("permission denied") };
const inside = (namespace, ...manifests) =>
  manifests.flat().map((each) => ({ ...each, metadata: { ...each.metadata, namespace } }));

async function tenant({ admin }, namespace) {
  const client = connectTo(await issue(admin, { name: namespace, role: "tenant", namespace }));
  return { client, submit: submitting(client) };
}

test("a tenant can neither see nor steer another's NFs, Endpoints or counters", async () => {
  const fleet = await startFleet("embedded", { switches: { s1: {} } });
  await fleet.apply(
    inside("red", endpoint("h1", "s1:1"), endpoint("h2", "s1:2"), nf("secret"), chain("h1", "secret", "h2")),
  );
  await fleet.apply(inside("default", endpoint("mine", "s1:3")));
  const { client, submit } = await tenant(fleet.controller, "default");
  const theirs = { kind: "NetworkFunction", namespace: "red", name: "secret" };

  await submit([rule("steal", "h1", "mine", { priority: 999 }), rule("enter", "mine", "secret:in")]);
  await fleet.sync();
  await fleet.expectDelivery("s1:1", frame(), "s1:2");
  await fleet.expectDrop("s1:3", frame(), fleet.droppedBy("enter"));

  for (const call of [
    () => list(client, theirs),
    () => inspect(client, theirs, true),
    () => inspect(client, { kind: "P4Target", name: "s1" }),
    () => inspect(client, { kind: "Link" }),
    () => client.explain({ reference: theirs }),
    () => client.delete({ references: [theirs] }),
    () => client.delete({ references: [{ kind: "Event", name: "s1.of-a-target" }] }),
    () =>
      client.edit({ references: [{ kind: "P4Target", name: "s1" }], edit: '{"verb":"cordon","unschedulable":true}' }),
    () => client.watch({ reference: theirs })[Symbol.asyncIterator]().next(),
    () => list(client, { kind: "SchedulingPolicy" }),
    () => submit(inside("red", rule("steal", "h1", "h1"))),
    () => submit([endpoint("grab", "s1:4")]),
    () => submit([link("l", "s1:5", "s2:5")]),
    () => submit([manifest("ResourceQuota", "q", { hard: {} })]),
  ]) {
    await expect(call(), String(call)).rejects.toMatchObject(DENIED);
  }

  const kinds = ["NetworkFunction", "FlowRule", "Endpoint", "Event", "P4Target"];
  const seen = [
    await Promise.all(kinds.map((kind) => list(client, { kind }))),
    await inspect(client, { kind: "NetworkFunction" }),
    (await submit([nf("mine-too")], { dryRun: true })).plan,
  ];
  expect(JSON.stringify(seen)).not.toMatch(/"red|"secret|127\.0\.0\.1/);
});

test("a tenant cannot run another's program by knowing its digest", async () => {
  const controller = await startLoneController();
  const [red, blue] = [await tenant(controller, "red"), await tenant(controller, "blue")];
  const packed = packProgram(builtinProgram("builtin:firewall"));
  const using = (name) => [nf(name, { p4File: `x@${digestOf(packed)}` })];
  await red.submit(using("a"), { programs: [packed] });
  await red.submit(using("b"));
  await expect(blue.submit(using("c"))).rejects.toThrow(/no program has the digest/);
});

test("a tenant's NF is kept off a Dedicated target that is wired to another tenant", async () => {
  const simulated = new SimulatedFleet(["d1"], []);
  const target = simulated.fleet.get("P4Target", "d1");
  simulated.fleet.put({ ...target, status: { ...target.status, mode: "Dedicated" } });
  simulated.apply(inside("red", endpoint("h", "d1:1")), inside("blue", nf("spy", { targetName: "d1" })));
  await simulated.settle();
  const { conditions } = simulated.fleet.get("NetworkFunction", "spy", "blue").status;
  expect(conditions).toContainEqual(
    expect.objectContaining({ type: "Scheduled", message: expect.stringContaining("another tenant") }),
  );
});

test("a quota counts replicas, graphs and scaling, and a namespace that is over it can still shrink", async () => {
  const controller = await startLoneController();
  const quota = (slots) => inside("red", manifest("ResourceQuota", "q", { hard: { slots } }));
  await controller.submit(quota(4));
  const { client, submit } = await tenant(controller, "red");
  const over = {
    code: "resource_exhausted",
    message: expect.stringMatching(/exceeds quota q: .* 5 slots, and may have 4/),
  };

  await submit([nf("a"), deployment("d", 3)]);
  await expect(submit([nf("b")])).rejects.toMatchObject(over);
  await expect(
    submit([manifest("ServiceGraph", "g", { functions: { f: { p4File: "builtin:wire" } }, chain: ["x", "f", "y"] })]),
  ).rejects.toMatchObject(over);
  await expect(submit([manifest("ScalingPolicy", "p", { targets: ["d"], maxInstances: 4 })])).rejects.toMatchObject(
    over,
  );
  const scale = client.edit({ references: [{ kind: "deploy", name: "d" }], edit: '{"verb":"scale","to":4}' });
  await expect(scale).rejects.toMatchObject(over);

  await controller.submit(quota(1));
  await submit([deployment("d", 2)]);
  expect((await list(client, { kind: "ResourceQuota" }))[0].status.used).toEqual({ slots: 3 });
});

test("a quota counts the old version that a stalled rollout leaves serving", async () => {
  const simulated = new SimulatedFleet(["s1"], []);
  const large = { resources: { requests: { memory: "1Gi" } } };
  simulated.apply(manifest("ResourceQuota", "q", { hard: { memory: "1Gi" } }), deployment("d", 1, large));
  await simulated.settle();
  simulated.apply(deployment("d", 1, { targetName: "nowhere" }));
  await simulated.settle();
  expect(() => simulated.apply(nf("more", large))).toThrow(/exceeds quota q/);

  simulated.apply(deployment("d", 1));
  await simulated.settle();
  simulated.apply(nf("more", large));
});

test("the file that `token create` writes puts a tenant's commands in its namespace", async () => {
  const { dataDir, client } = await startLoneController();
  const file = `${scratchFolder()}/alice.json`;
  const asAdmin = ["--config", `${dataDir}/admin.json`];
  const made = await p4fleet(["token", "create", "alice", "-n", "red", "--file", file, ...asAdmin]);
  expect(made).toMatchObject({ status: 0, stderr: "" });
  expect((await p4fleet([...asAdmin, "token", "list"])).stdout).toMatch(/^alice +tenant +red/m);
  await p4fleet(["apply", "-f", "-", "--config", file], { input: JSON.stringify(nf("a")) });
  expect((await p4fleet(["get", "nf", "-o", "name", "--config", file])).stdout).toBe("networkfunction/a\n");
  expect(await list(client, { kind: "NetworkFunction" })).toMatchObject([
    { metadata: { namespace: "red", changedBy: "alice" } },
  ]);
});

test("a quota on stored bytes counts annotations, and a program wherever its digest is named", async () => {
  const controller = await startLoneController();
  await controller.submit(inside("red", manifest("ResourceQuota", "q", { hard: { storedBytes: "10k" } })));
  const { submit } = await tenant(controller, "red");
  const junk = Buffer.alloc(20_000);
  const noting = (note) => [manifest("NetworkFunctionConfig", "c", {}, { annotations: { note } })];
  await expect(submit(noting(digestOf(junk)), { programs: [junk] })).rejects.toThrow(/storedBytes/);
  await expect(submit(noting("x".repeat(20_000)))).rejects.toThrow(/storedBytes/);
  await submit(noting("short"));
});

test("a tenant evicts no other namespace's NF until a quota grants it a priority, even once its token is revoked", async () => {
  const fleet = await startFleet("embedded", { switches: { s1: { slots: 1 } } });
  await fleet.apply(nf("core"));
  const { submit } = await tenant(fleet.controller, "red");
  await submit([nf("rude", { priority: 5, preemptionPolicy: "PreemptLowerPriority" })]);
  const admin = connectTo(fleet.controller.admin);
  const statusOf = async (namespace) => (await list(admin, { kind: "NetworkFunction", namespace }))[0].status;
  await expect.poll(async () => JSON.stringify(await statusOf("red"))).toContain("priority of a ResourceQuota");

  expect(await fleet.cli(["token", "revoke", "red"])).toMatchObject({ status: 0 });
  await fleet.sync();
  expect((await statusOf("default")).phase).toBe("Running");
  await fleet.apply(inside("red", manifest("ResourceQuota", "q", { hard: { priority: 5 } })));
  await expect.poll(async () => (await statusOf("red")).phase).toBe("Running");
});
