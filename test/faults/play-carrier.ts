// In a sandbox, breaks a switch's interfaces in each way, and reports what the fleet then says.
import { ok } from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { pino } from "pino";
import { startAgent } from "../../agent/agent.ts";
import { messageOf } from "../../base/fleet-error.ts";
import type { SwitchKind } from "../../bmv2/lab/local-switch.ts";
import { trace } from "../../cli/trace/trace.ts";
import { connectTo, list } from "../../client/rpc.ts";
import { startController } from "../../controller/controller.ts";
import { conditionOf } from "../../resources/conditions.ts";
import { frame } from "../support/frames.ts";
import { endpoint, link, rule } from "../support/manifests.ts";
import { switchCommand } from "./cluster.ts";
import { Daemon } from "./daemon.ts";
import { Journal } from "./journal.ts";
import { enterSandbox, report } from "./sandbox.ts";
import { OPEN_PORT, type Packet, Traffic } from "./traffic.ts";
import { interfacesOf, layCables } from "./wiring.ts";

export interface Step {
  /** For `ip -batch`. */
  readonly commands: string;
  /** The reasons to wait for, or Ready: of the target, its ports, h2 and h4, and then the Link's phase. */
  readonly reasons: readonly string[];
  /** Whether a real frame must then get from h2 to h4. */
  readonly delivers: boolean;
}

const { switchKind, steps, folder } = enterSandbox<{ switchKind: SwitchKind; steps: Step[] }>();
const [journal, log, address] = [new Journal(), pino({ level: "silent" }), "127.0.0.1:9560"];

function requireDelivery(traffic: Traffic): Promise<void> {
  const packets: Packet[] = [];
  return journal.eventually("a real frame does as the trace says", () => {
    packets.push(traffic.send({ from: "h2", to: "h4", dstPort: OPEN_PORT }));
    ok(
      packets.some(({ hasArrived }) => hasArrived),
      "none has arrived",
    );
  });
}

try {
  layCables();
  new Daemon("s3", switchCommand(switchKind, "s3", address), journal).start();
  const controller = await startController({ listen: { host: "127.0.0.1", port: 0 }, dataDir: folder, log });
  const options = { name: "s3", controller: controller.agent, switch: { address, deviceId: 0n }, log };
  await startAgent({ ...options, dataDir: join(folder, "agent"), interfaces: interfacesOf("s3"), silenceMs: 30_000 });
  const client = connectTo(controller.admin);
  const manifests = [
    ...[endpoint("h2", "s3:1"), endpoint("h4", "s3:2"), link("l", "s2:12", "s3:12")],
    ...[rule("there", "h2", "h4"), rule("back", "h4", "h2")],
  ];
  await client.apply({ resources: manifests.map((each) => JSON.stringify(each)) });

  let traffic: Traffic | undefined;
  for (const { commands, reasons, delivers } of steps) {
    execFileSync("ip", ["-batch", "-"], { input: commands });
    const said = await journal.eventually(`the reasons are ${reasons}`, async () => {
      const [target] = await list(client, { kind: "P4Target" });
      const ready = [target, ...(await list(client, { kind: "Endpoint" }))].map((each) => conditionOf(each, "Ready"));
      const conditions = ready.toSpliced(1, 0, conditionOf(target, "PortsUp"));
      const [{ status }] = await list(client, { kind: "Link" });
      const found = [...conditions.map((each) => each?.reason ?? "Ready"), status.phase];
      ok(isDeepStrictEqual(found, reasons), `they are ${found}`);
      await client.sync({});
      const traces = ["h2", "h4"].map((from) => trace(client, { namespace: "default", from, frame: frame({}) }));
      const verdicts = (await Promise.all(traces)).map(({ verdict }) => verdict);
      // A bounce may be reported only after the reasons were read.
      ok(!delivers || verdicts.every((verdict) => verdict.startsWith("delivered")), `the traces say ${verdicts}`);
      return { messages: conditions.map((each) => each?.message ?? ""), verdicts };
    });
    if (delivers) {
      // Until the ports are Endpoints, probes come out of them.
      traffic ??= await Traffic.open(journal);
      await requireDelivery(traffic);
    }
    await report(said);
  }
} catch (error) {
  await report({ failure: messageOf(error) });
}
process.exit();
