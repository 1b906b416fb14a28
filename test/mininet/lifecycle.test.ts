import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import type { LabStatus } from "../../cli/lab/status.ts";
import { inMininet } from "./each-switch.ts";
import { createLabDriver, type LabDriver } from "./lab-driver.ts";
import { tracesOf } from "./traces.ts";

const ONE_SWITCH = `
switches:
  edge: {slots: 2, labels: {note: "$(exit 1); 'a b'"}}
hosts:
  client: {ip: 10.0.1.1/24, gateway: 10.0.1.10, arp: {10.0.1.10: "08:00:00:00:01:00"}}
links:
  - {a: client, b: edge, bandwidth: 5Mbps}
`;

function prepare(topology: string): { lab: LabDriver; up: string[] } {
  const lab = createLabDriver();
  onTestFinished(() => lab.dispose());
  const file = join(lab.home, "topology.yaml");
  writeFileSync(file, topology);
  return { lab, up: ["lab", "up", "--switch", "embedded", "--topology", file] };
}

inMininet("embedded", () => {
  test("a lab comes up as its file says, though the last start was killed half-way", async () => {
    const { lab, up } = prepare(ONE_SWITCH);
    const killed = lab.start(...up);
    const log = join(lab.home, ".local", "state", "p4fleet", "lab", "logs", "controller.log");
    await expect.poll(() => existsSync(log), { timeout: 90_000 }).toBe(true);
    killed.child.kill("SIGKILL");
    await killed.ended;
    const traces = tracesOf(await lab.status());
    expect(traces()).not.toEqual([]);

    await lab.run(...up);
    expect(traces()).toEqual([]);
    expect(await lab.items("get", "targets")).toMatchObject([
      { metadata: { name: "edge", labels: { note: "$(exit 1); 'a b'" } }, status: { allocatable: { slots: 2 } } },
    ]);
    const seen = await lab.attempt("lab", "exec", "client", "sh", "-c", "ip route; ip neighbour; tc qdisc; exit 7");
    expect(seen.stdout).toMatch(/default via 10.0.1.10.*lladdr 08:00:00:00:01:00.*rate 5Mbit/s);
    expect(seen.status).toBe(7);
  });

  test("a lab that is up is not replaced, and one in another folder comes and goes beside it", async () => {
    const { lab, up } = prepare(ONE_SWITCH);
    const elsewhere = ["--data", join(lab.home, "second")];
    onTestFinished(async () => void (await lab.run("lab", "down", ...elsewhere)));
    const [, welcome] = await Promise.all([lab.run(...up), lab.run(...up, ...elsewhere)]);
    expect(welcome).toContain("export P4FLEET_CONFIG=");
    expect(await lab.attempt(...up)).toMatchObject({ status: 1, stderr: expect.stringContaining("is up already") });
    const second: LabStatus = JSON.parse(await lab.run("lab", "status", "-o", "json", ...elsewhere));
    const traces = tracesOf(second);

    await lab.run("lab", "down", ...elsewhere);
    expect(traces()).toEqual([]);
    expect((await lab.status()).whole).toBe(true);
  });

  test("a folder that holds other files is refused, and left alone", async () => {
    const { lab, up } = prepare(ONE_SWITCH);
    const kept = join(lab.home, "logs", "mine.log");
    mkdirSync(join(lab.home, "logs"));
    writeFileSync(kept, "mine");
    expect((await lab.attempt(...up, "--data", lab.home)).stderr).toContain("files that are not a lab's");
    expect(readFileSync(kept, "utf8")).toBe("mine");
  });

  test("a mistake in a topology is refused with its file and line", async () => {
    const { lab, up } = prepare(ONE_SWITCH.replace("b: edge", "b: edgy"));
    expect((await lab.attempt(...up)).stderr).toMatch(/topology.yaml:7: links\[0\].b: .* did you mean edge\?/);
  });
});
