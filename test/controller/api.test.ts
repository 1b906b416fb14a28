import { statSync } from "node:fs";
import { join } from "node:path";
import { open } from "lmdb";
import { expect, test } from "vitest";
import { follow } from "../../client/follow.ts";
import { connectTo, list } from "../../client/rpc.ts";
import { builtinProgram } from "../../p4/builtins.ts";
import { digestOf, packProgram } from "../../p4/program.ts";
import { p4fleet } from "../support/live-fleet.ts";
import { startLoneController as start } from "../support/lone-controller.ts";
import { endpoint, nf } from "../support/manifests.ts";
import { scratchFolder } from "../support/scratch.ts";

test("every call needs a token of its own role, and the files that hold tokens are private", async () => {
  const { admin, agent, dataDir } = await start();
  await expect(list(connectTo({ ...admin, token: "guess" }), { kind: "Link" })).rejects.toMatchObject({
    code: "unauthenticated",
  });
  await expect(list(connectTo(agent), { kind: "Link" })).rejects.toMatchObject({ code: "permission_denied" });

  const post = (path, token) =>
    fetch(`${admin.address}/p4fleet.v1.${path}`, {
      method: "POST",
      headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
      body: "{}",
    }).then(({ status }) => status);
  expect(await post("FleetService/Sync")).toBe(401);
  expect(await post("AgentService/Report", agent.token)).toBe(403);
  expect(await post("FleetService/Sync", admin.token)).toBe(200);
  for (const file of ["admin.json", "agent.json"]) expect(statSync(join(dataDir, file)).mode & 0o777).toBe(0o600);
});

test("a restart keeps every resource, a 20 MB program, the tokens and the revision", async () => {
  const first = await start();
  const packed = packProgram({
    p4info: builtinProgram("builtin:wire").p4info,
    deviceConfig: Buffer.alloc(20 << 20, 1),
  });
  const big = nf("big", { p4File: `tofino.bin@${digestOf(packed)}` });
  await first.submit([big, endpoint("h", "s1:1")], { programs: [packed] });
  await first.client.sync({});
  const before = await first.client.list({ reference: { kind: "nf" } });
  await first.stop();

  const second = await start({ dataDir: first.dataDir });
  expect(second.admin.token).toBe(first.admin.token);
  expect(await second.client.list({ reference: { kind: "nf" } })).toEqual(before);
  expect((await second.submit([{ ...big, metadata: { name: "twin" } }])).results).toMatchObject([
    { outcome: "created" },
  ]);
});

test("a watch lists, follows changes, and lists again after a restart", async () => {
  const first = await start();
  await first.submit([endpoint("a", "s1:1")]);
  const stopping = new AbortController();
  let names = [];
  const watching = (async () => {
    for await (const { resources } of follow(first.client, { kind: "Endpoint" }, stopping.signal)) {
      names = [...resources.values()].map(({ metadata }) => metadata.name);
    }
  })();
  await expect.poll(() => names).toEqual(["a"]);
  await first.submit([endpoint("b", "s1:2")]);
  await first.client.delete({ references: [{ kind: "Endpoint", name: "a" }] });
  await expect.poll(() => names).toEqual(["b"]);

  await first.stop();
  await (await start({ dataDir: first.dataDir, port: first.port })).submit([endpoint("c", "s1:3")]);
  await expect.poll(() => names).toEqual(["b", "c"]);
  stopping.abort();
  await watching;
});

test("a second controller is refused the same folder or the same port", async () => {
  const { dataDir, port, client } = await start();
  const sameFolder = await p4fleet(["controller", "--data", dataDir, "--listen", "127.0.0.1:0"]);
  expect(sameFolder).toMatchObject({ status: 1, stderr: expect.stringContaining(`process ${process.pid} is using`) });
  await expect(start({ port })).rejects.toThrow(/something else has that port; choose another with --listen/);
  expect(await list(client, { kind: "Link" })).toEqual([]);
});

test("a store of a later format is refused and left as it is", async () => {
  const dataDir = scratchFolder();
  const later = open({ path: join(dataDir, "store"), encoding: "binary" });
  await later.put("header", Buffer.from(JSON.stringify({ format: 99 })));
  await later.close();
  await expect(start({ dataDir })).rejects.toThrow(/has format 99.*upgrade p4fleet/);
});
