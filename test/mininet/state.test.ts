import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { packagePath } from "../../base/package-path.ts";
import type { SwitchKind } from "../../bmv2/lab/local-switch.ts";
import type { Inspection } from "../../controller/server/api/inspect.ts";
import type { Event } from "../../resources/event.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";
import { nf } from "../support/manifests.ts";
import { inMininet } from "./each-switch.ts";
import { createLabDriver, type LabDriver, type Running } from "./lab-driver.ts";

const CHAIN = readFileSync(packagePath("examples", "lab", "stateful-chain.yaml"), "utf8");
const PEER = [process.execPath, packagePath("test", "mininet", "long-connections.mjs")];
const CONNECTIONS = 20;
/** Those of the lab's default topology. */
const [SWITCHES, SLOTS] = [["s1", "s2", "s3"], 12];
const PATIENT = ["--timeout", "2m"];
const EVENTUALLY = { timeout: 90_000, interval: 50 };

/** Any change of a template starts a rollout. */
const UPDATED = CHAIN.replaceAll("{ p4File:", "{ priority: 1, p4File:");
const GROWN = UPDATED.replace("firewall: {", "firewall: { replicas: 3,");

/** The tests run in order, on one lab and on the same connections. */
function longConnections(kind: SwitchKind): void {
  let lab: LabDriver;
  let client: Running;

  async function apply(text: string): Promise<void> {
    const file = join(lab.home, "manifests.yaml");
    writeFileSync(file, text);
    await lab.run("apply", "-f", file, "--wait", ...PATIENT);
  }

  const placed = async () =>
    (await lab.items<NetworkFunction>("get", "nf")).map(({ metadata, status }) => ({
      name: metadata.name,
      target: status.placement?.target,
      phase: status.phase,
    }));

  /** Every connection must deliver a line that is sent from now on. */
  async function expectAlive(): Promise<void> {
    const nowMs = Date.now();
    const alive = (): number => {
      const sentAtMs: number[] = JSON.parse(client.stdout().split("\n").at(-2) ?? "[]");
      return sentAtMs.filter((ms) => ms > nowMs).length;
    };
    await expect.poll(() => client.child.exitCode !== null || alive() === CONNECTIONS, EVENTUALLY).toBe(true);
    if (client.child.exitCode !== null) expect.fail(`a connection ended: ${(await client.ended).stderr}`);
  }

  async function expectSurvival(): Promise<void> {
    const [events] = await Promise.all([lab.items<Event>("get", "events"), expectAlive()]);
    expect(events.filter(({ reason }) => reason === "StateReset").map(({ message }) => message)).toEqual([]);
  }

  beforeAll(async () => {
    lab = createLabDriver();
    return () => lab.dispose();
  });

  beforeAll(async () => {
    await lab.run("lab", "up", "--switch", kind);
    const server = lab.start("lab", "exec", "h2", ...PEER, "serve", "8080", "8081");
    await apply(CHAIN);
    while (!server.stdout().includes("listening")) {
      expect(await Promise.race([server.ended, new Promise((resolve) => setTimeout(resolve, 20))])).toBeUndefined();
    }
    client = lab.start("lab", "exec", "h1", ...PEER, "open", "10.0.0.200", "80", `${CONNECTIONS}`);
  }, 300_000);

  test("20 connections through a firewall, a NAT and a load balancer survive a new neighbour of each", async () => {
    await expectAlive();
    const targets = new Set((await placed()).map(({ target }) => target));
    const neighbours = [...targets].map((targetName) => nf(`neighbour-${targetName}`, { targetName }));
    await apply(neighbours.map((each) => JSON.stringify(each)).join("\n---\n"));
    await expectSurvival();
    await lab.run("delete", "nf", ...neighbours.map(({ metadata }) => metadata.name), ...PATIENT);
  });

  test.each(SWITCHES)("they survive a drain of %s", async (drained) => {
    await lab.run("drain", drained, ...PATIENT);
    const [after] = await Promise.all([placed(), expectSurvival()]);
    expect(after.map(({ target }) => target)).not.toContain(drained);
    await lab.run("uncordon", drained);
  });

  test("they survive an update of all three", async () => {
    const before = (await placed()).map(({ name }) => name);
    await apply(UPDATED);
    const old = async () => (await placed()).filter(({ name }) => before.includes(name));
    await expect.poll(old, EVENTUALLY).toEqual([]);
    await expectSurvival();
  });

  test("they survive the firewall's growth from 1 replica to 3, and are spread over the replicas", async () => {
    await apply(GROWN);
    await expectSurvival();
    const firewalls = (await placed()).filter(({ name }) => name.startsWith("edge-firewall"));
    expect(firewalls).toHaveLength(3);
    const passedBy = async ({ name }: { name: string }): Promise<boolean> => {
      const { counters = [] }: Inspection = JSON.parse(await lab.run("counters", name, "-o", "json"));
      return counters.some(({ counter, packets }) => counter.endsWith("passed") && packets > 0);
    };
    // The hash may leave one replica with none of 20 connections, but all but never two.
    expect((await Promise.all(firewalls.map(passedBy))).filter(Boolean).length).toBeGreaterThan(1);
  });

  test("NFs with state that arrive one by one fill every slot, and the connections survive that too", async () => {
    for (let count = (await placed()).length; count < SLOTS; count++) {
      await apply(JSON.stringify(nf(`late-${count}`, { p4File: "builtin:stateful-firewall" })));
      await expectAlive();
    }
    expect((await placed()).map(({ phase }) => phase)).toEqual(Array(SLOTS).fill("Running"));
    await expectSurvival();
  });
}

inMininet("bmv2", longConnections);
inMininet("embedded", longConnections);
