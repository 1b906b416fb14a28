// The files in 1/ were written by the first release. They must never be made again: a later version that
// cannot open them needs a migration.
import { cpSync, readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { startAgent } from "../../agent/agent.ts";
import { packagePath } from "../../base/package-path.ts";
import { startLocalSwitch } from "../../bmv2/lab/local-switch.ts";
import { readAccess } from "../../client/access-file.ts";
import { connectTo, list } from "../../client/rpc.ts";
import { readBackup, restore } from "../../controller/store/backup.ts";
import { openBackend } from "../../controller/store/open.ts";
import { withoutCondition } from "../../resources/conditions.ts";
import { frame } from "../support/frames.ts";
import { startLoneController } from "../support/lone-controller.ts";
import { scratchFolder } from "../support/scratch.ts";

const fixture = (name) => packagePath("test/formats/1", name);
const backup = readFileSync(fixture("backup.jsonl.gz"));
const stored = String(gunzipSync(backup))
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line))
  .flatMap(({ key, json }) => (key?.startsWith("resource/") ? [json] : []));
const madeAtMs = Math.max(...stored.map(({ metadata }) => Date.parse(metadata.creationTimestamp)));

async function expectWhole(dataDir) {
  const { client, admin, submit, logLines } = await startLoneController({ dataDir, now: () => madeAtMs + 5000 });
  await client.sync({});
  const kinds = [...new Set(stored.map(({ kind }) => kind))];
  expect(kinds).toHaveLength(15);
  const found = (await Promise.all(kinds.map((kind) => list(client, { kind })))).flat();
  for (const { kind, metadata, spec, status } of stored) {
    const resource = found.find((each) => each.metadata.uid === metadata.uid);
    expect([resource?.kind, resource?.metadata.name, resource?.spec]).toEqual([kind, metadata.name, spec]);
    if (kind !== "NetworkFunction" && kind !== "FlowRule") continue;
    // The first release did not have this condition.
    expect(withoutCondition(resource, "Protected").status).toEqual(status);
  }

  const written = stored.filter(
    ({ kind, metadata }) => kind !== "Event" && kind !== "P4Target" && !metadata.ownerReferences,
  );
  expect(new Set((await submit(written)).results.map(({ outcome }) => outcome))).toEqual(new Set(["unchanged"]));
  const tenant = connectTo({ ...readAccess(fixture("tenant.json")), address: admin.address });
  expect(await list(tenant, { kind: "ServiceGraph" })).toHaveLength(1);
  expect(logLines.filter((line) => JSON.parse(line).level >= 50)).toEqual([]);
}

test("an LMDB store of format 1 opens whole", () =>
  expectWhole(scratchFolder({ "store/data.mdb": gunzipSync(readFileSync(fixture("data.mdb.gz"))) })));

test("a backup of format 1 is restored whole", async () => {
  const dataDir = scratchFolder();
  const backend = await openBackend(dataDir, undefined);
  await restore(await backend.lead(), await readBackup(backup, "backup"), false, madeAtMs);
  await backend.close();
  await expectWhole(dataDir);
});

test("an agent's data folder of format 1 refills an empty switch, with no controller", async () => {
  const dataDir = scratchFolder();
  cpSync(fixture("agent"), dataDir, { recursive: true });
  const exits = [];
  const sent = frame();
  const local = await startLocalSwitch("embedded", {
    onTransmit: (port, bytes) => sent.equals(bytes) && exits.push(port),
  });
  const gone = await startLoneController();
  await gone.stop();
  const options = { name: "s1", controller: gone.agent, dataDir, log: pino({ level: "silent" }) };
  const agent = await startAgent({ ...options, switch: { address: local.address, deviceId: 0n } });
  onTestFinished(() => agent.stop().then(local.stop));
  await expect.poll(() => local.inject(1, Buffer.from(sent)) ?? exits[0]).toBe(2);
});
