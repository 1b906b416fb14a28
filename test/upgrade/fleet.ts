import { ok } from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { packagePath } from "../../base/package-path.ts";
import { BMV2_COMMAND } from "../../bmv2/lab/bmv2-process.ts";
import type { SwitchKind } from "../../bmv2/lab/local-switch.ts";
import { readAccess } from "../../client/access-file.ts";
import { connectTo, type FleetClient, list } from "../../client/rpc.ts";
import { hasCondition } from "../../client/waiting.ts";
import { Daemon } from "../faults/daemon.ts";
import type { Journal } from "../faults/journal.ts";
import { interfaceFlags, layCables, SWITCHES } from "../faults/wiring.ts";

/**
 * Agents leave out the cable from s1 to s3, so the switches form a line. If a loaded machine delays probes
 * until a link counts as down, there is then no other path to move packets to.
 */
const LINK_PORTS = "11-12";
const READY_KINDS = ["P4Target", "NetworkFunction", "NetworkFunctionDeployment", "ServiceGraph", "FlowRule"] as const;
const whyNotReady = hasCondition("Ready");

/** Real processes that start as a release. The switches stand for hardware, and are never restarted. */
export interface Fleet {
  readonly admin: FleetClient;
  /** Has the release's own command write a tenant's config file, and connects with that. */
  addTenant(namespace: string): Promise<FleetClient>;
  /** Waits until every target and link is up, every resource is Ready, and every switch has confirmed it. */
  settle(): Promise<void>;
  /** Restarts the controller as the working tree's, on the same data folder. */
  upgradeController(): Promise<void>;
  /** Restarts one agent as the working tree's, on the same data folder. */
  upgradeAgent(target: string): Promise<void>;
}

export interface FleetOptions {
  readonly folder: string;
  readonly releaseFolder: string;
  readonly switchKind: SwitchKind;
}

/** It must run in a sandbox, where all ports are free and every process ends with the caller. */
export async function startFleet(options: FleetOptions, journal: Journal): Promise<Fleet> {
  const { folder, releaseFolder, switchKind } = options;
  const [released, current] = [releaseFolder, packagePath()].map((root) => join(root, "dist/cli/main.js"));
  const addressOf = (target: string): string => `127.0.0.1:${9560 + SWITCHES.indexOf(target)}`;
  const adminFile = join(folder, "controller", "admin.json");

  const start = (name: string, ...command: string[]): Daemon => {
    const daemon = new Daemon(name, command, journal);
    daemon.start();
    return daemon;
  };
  const startController = (main: string): Daemon =>
    start("controller", process.execPath, main, "controller", "--data", join(folder, "controller"));
  const startAgent = (main: string, target: string): Daemon =>
    start(
      `agent-${target}`,
      ...[process.execPath, main, "agent", "--name", target, "--data", join(folder, target)],
      ...["--config", join(folder, "controller", "agent.json"), "--switch", addressOf(target), "--ports", LINK_PORTS],
    );

  layCables();
  const program = switchKind === "bmv2" ? BMV2_COMMAND : [process.execPath, released, "switch"];
  for (const target of SWITCHES) {
    const flags = [...interfaceFlags(target), "--", "--grpc-server-addr", addressOf(target), "--cpu-port", "510"];
    // A switch that gets no CPU while its agent is away counts as dead. Without root, `nice` only warns.
    start(target, "nice", "-n", "-15", ...program, "--no-p4", ...flags);
  }
  const controller = startController(released);
  const admin = await journal.eventually("the controller has started", () => {
    readAccess(join(folder, "controller", "agent.json"));
    return connectTo(readAccess(adminFile));
  });
  const agents = new Map(SWITCHES.map((target) => [target, startAgent(released, target)]));

  return {
    admin,
    async addTenant(namespace) {
      const file = join(folder, `${namespace}.json`);
      const args = ["token", "create", namespace, "--config", adminFile, "--file", file];
      await promisify(execFile)(process.execPath, [released, ...args]);
      return connectTo(readAccess(file));
    },
    settle: () => journal.eventually("the fleet has settled", () => requireSettled(admin)),
    async upgradeController() {
      await controller.kill("SIGTERM");
      startController(current);
    },
    async upgradeAgent(target) {
      await agents.get(target)?.kill("SIGTERM");
      // Otherwise the old agent's last report could pass for the new one's first.
      await journal.eventually(`the controller misses the agent of ${target}`, async () => {
        const [stored] = await list(admin, { kind: "P4Target", name: target });
        ok(whyNotReady(stored), "its target is still Ready");
      });
      startAgent(current, target);
    },
  };
}

async function requireSettled(admin: FleetClient): Promise<void> {
  const links = await list(admin, { kind: "Link" });
  ok(links.filter(({ status }) => status.phase === "Up").length === SWITCHES.length - 1, "a link is not up");
  for (const kind of READY_KINDS) {
    for (const each of await list(admin, { kind }))
      ok(!whyNotReady(each), `${kind} ${each.metadata.name}: ${whyNotReady(each)}`);
  }
  const { behind } = await admin.sync({});
  ok(behind.length === 0, `${behind} cannot take changes`);
}
