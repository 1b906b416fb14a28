import { expect, test } from "vitest";
import { onEverySwitch, p4fleet } from "../support/live-fleet.ts";
import { startLoneController } from "../support/lone-controller.ts";
import { scratchFolder } from "../support/scratch.ts";
import { inSandbox, sandboxObstacle } from "./sandbox.ts";

const obstacle = sandboxObstacle();
const WELL = ["Ready", "Ready", "Ready", "Ready", "Unknown"];
const DELIVERED = ["delivered to h4", "delivered to h2"];
const twice = (text) => [expect.stringContaining(text), expect.stringContaining(text)];

onEverySwitch("an agent that watches its switch's interfaces", (switchKind) => {
  const title = "has the target, its Endpoints, its Links and trace say which port is dead";
  test.skipIf(obstacle)(`${title}${obstacle ? ` (${obstacle})` : ""}`, { timeout: 300_000 }, async () => {
    // Only BMv2 stops receiving on its other ports.
    const others = switchKind === "bmv2" ? "InterfaceDown" : "Ready";
    const cases = [
      ["", WELL, DELIVERED],
      [
        "link set h2 down",
        ["Ready", "NoCarrier", "NoCarrier", "Ready", "Unknown"],
        twice("port 1 of s3, has no carrier"),
      ],
      ["link set h2 up\nlink set s2-12 down", ["Ready", "NoCarrier", "Ready", "Ready", "Down"], DELIVERED],
      ["link set s2-12 up", WELL, DELIVERED],
      [
        "link set s3-13 down",
        [others, "InterfaceDown", others, others, others === "Ready" ? "Unknown" : "Down"],
        others === "Ready" ? DELIVERED : twice("port 13 of s3, is set down, and BMv2 receives on no port"),
      ],
      ["link set s3-13 up", WELL, DELIVERED],
      ["link set s3-13 down\nlink set s3-13 up", WELL, DELIVERED],
      ["link delete s3-13", ["Ready", "InterfaceMissing", "Ready", "Ready", "Unknown"], DELIVERED],
      [
        "link delete h4",
        ["Ready", "InterfaceMissing", "Ready", "InterfaceMissing", "Unknown"],
        twice("does not exist"),
      ],
      [
        "link add name s3-2 up type veth peer name h4",
        ["Ready", "InterfaceReplaced", "Ready", "InterfaceReplaced", "Unknown"],
        twice("restart the switch"),
      ],
    ];
    const steps = cases.map(([commands, reasons, verdicts]) => ({
      commands: `${commands}\n`,
      reasons,
      delivers: verdicts === DELIVERED,
    }));
    const reports = [];
    for await (const each of inSandbox("test/faults/play-carrier.ts", { switchKind, steps })) reports.push(each);
    expect(reports).toMatchObject(cases.map(([, , verdicts]) => ({ verdicts })));
    expect(reports[4].messages[others === "Ready" ? 1 : 0]).toMatch(/s3-13, which is port 13 .* set s3-13 up/);
  });
});

test.skipIf(process.platform !== "linux").each([
  [["1@a", "1@b"], "Port 1 is a already"],
  [["510@a"], "port 510 is the CPU port"],
  [["1@../a"], "cannot name an interface"],
])("agent -i %s is refused", async (values, complaint) => {
  const { dataDir, port } = await startLoneController();
  const flags = ["--config", `${dataDir}/agent.json`, "--data", scratchFolder(), "--switch", `127.0.0.1:${port}`];
  const { status, stderr } = await p4fleet([
    "agent",
    "--name",
    "s1",
    ...flags,
    ...values.flatMap((each) => ["-i", each]),
  ]);
  expect([status > 0, stderr]).toEqual([true, expect.stringContaining(complaint)]);
});
