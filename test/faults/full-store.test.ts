import { expect, onTestFinished, test } from "vitest";
import { list } from "../../client/rpc.ts";
import { ETCD_NOTE, hasEtcd, startEtcd } from "../support/etcd.ts";
import { startLoneController } from "../support/lone-controller.ts";
import { denyPort } from "../support/manifests.ts";
import { exhaustQuota, QUOTA_BYTES, reclaimQuota } from "./etcd-members.ts";
import { inSandbox, sandboxObstacle } from "./sandbox.ts";

const obstacle = sandboxObstacle();
const LOADED_MS = 300_000;

test.skipIf(obstacle)(
  `on a full disk a controller and an agent start, refuse writes, and lose nothing${obstacle ? ` (${obstacle})` : ""}`,
  { timeout: LOADED_MS },
  async () => {
    const reports = [];
    for await (const report of inSandbox("test/faults/start-on-full-disk.ts", {})) reports.push(report);
    expect(reports).toEqual([
      {
        controller: expect.stringMatching(/nothing was changed.*disk/),
        agent: expect.stringMatching(/ENOSPC.*make room/),
        stored: ["after", "before"],
      },
    ]);
  },
);

test.skipIf(!hasEtcd)(
  `a controller says that etcd is over its quota, and leads again once it is not${ETCD_NOTE}`,
  { timeout: LOADED_MS },
  async () => {
    const etcd = await startEtcd(1, [`--quota-backend-bytes=${QUOTA_BYTES}`]);
    onTestFinished(etcd.stop);
    const { client, submit } = await startLoneController({ etcd: { members: etcd.members, prefix: "/full/" } });
    const answerTo = (name: string) => () => submit([denyPort(name, 23)]).then(() => "stored", String);
    const patiently = { timeout: LOADED_MS / 4, interval: 100 };
    await expect.poll(answerTo("before"), patiently).toBe("stored");

    await exhaustQuota(etcd.members[0]);
    await expect.poll(answerTo("after"), patiently).toMatch(/cannot become it.*space exceeded; compact/);
    await reclaimQuota(etcd.members);
    await expect.poll(answerTo("after"), patiently).toBe("stored");
    expect(await list(client, { kind: "NetworkFunctionConfig" })).toHaveLength(2);
  },
);
