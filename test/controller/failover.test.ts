import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { startAgent } from "../../agent/agent.ts";
import { startLocalSwitch } from "../../bmv2/lab/local-switch.ts";
import { readAccess } from "../../client/access-file.ts";
import { connectTo, list } from "../../client/rpc.ts";
import { waitUntilInEffect } from "../../client/waiting.ts";
import { ETCD_NOTE, hasEtcd, startEtcd } from "../support/etcd.ts";
import { startLoneController, submitting } from "../support/lone-controller.ts";
import { nf } from "../support/manifests.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startTcpRelay } from "../support/tcp-relay.ts";

test.skipIf(!hasEtcd)(`clients and agents follow the leader by themselves, under TLS${ETCD_NOTE}`, async () => {
  const etcd = await startEtcd();
  const relay = await startTcpRelay(etcd.members[0]);
  onTestFinished(() => etcd.stop().then(relay.stop));
  const prefix = `/${randomUUID()}/`;
  const start = (members) => startLoneController({ etcd: { members, prefix }, tls: true });
  const first = await start([relay.address]);

  // This agent's file names only the first controller.
  const local = await startLocalSwitch("embedded", { onTransmit() {} });
  const options = { name: "s1", switch: { address: local.address, deviceId: 0n }, log: pino({ level: "silent" }) };
  const agent = await startAgent({ ...options, controller: first.agent, dataDir: scratchFolder() });
  onTestFinished(() => agent.stop().then(local.stop));
  const [second, third] = [await start(etcd.members), await start(etcd.members)];

  const fileOf = ({ dataDir }) => readAccess(join(dataDir, "admin.json"));
  await expect.poll(() => fileOf(first).others).toHaveLength(2);
  const deploy = async (access, name) => {
    const client = connectTo(access);
    const { results } = await submitting(client)([nf(name)]);
    await waitUntilInEffect(
      client,
      results.map(({ reference }) => reference),
      40_000,
    );
  };
  await deploy(third.admin, "through-a-standby");

  relay.isCut = true;
  await deploy(fileOf(first), "after-a-cut");
  await first.stop();
  const leader = [second, third].find(({ logLines }) => logLines.join().includes("this controller leads"));
  await leader.stop();
  await deploy(fileOf(first), "after-a-stop");
  expect((await list(connectTo(fileOf(first)), { kind: "NetworkFunction" })).map(({ status }) => status.phase)).toEqual(
    ["Running", "Running", "Running"],
  );
});
