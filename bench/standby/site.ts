import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { dirname } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { packagePath } from "../../base/package-path.ts";
import { toolEnvironment } from "../../bmv2/lab/run-tool.ts";
import { type Lab, requireLab } from "../../cli/lab/folder.ts";
import { isServing } from "../../controller/reconcilers/steering/serving.ts";
import { standbyReasonOf } from "../../controller/state/standbys.ts";
import { isCurrentlyTrue, isTrue } from "../../resources/conditions.ts";
import { startTrafficLab, type TrafficLab } from "../../test/mininet/services/traffic-lab.ts";

export const CONNECTIONS = 20;
const MIDDLES = ["m1", "m2", "m3"];
/** Agents are slower to call a Link Down on a host that has just been busy, as with the restarts of the last trial. */
const CALM_CPU = 0.5;
const EDGES = ["west", "east"];
const PEER = packagePath("test", "mininet", "long-connections.mjs");
const [SERVER, PORT] = ["10.0.0.2", "8080"];

const TOPOLOGY = {
  switches: {
    ...Object.fromEntries(EDGES.map((name) => [name, {}])),
    ...Object.fromEntries(MIDDLES.map((name) => [name, { labels: { tier: "middle" } }])),
  },
  links: [{ a: "h1", b: "west" }, { a: "h2", b: "east" }, ...EDGES.flatMap((a) => MIDDLES.map((b) => ({ a, b })))],
};

const PUBLIC_ADDRESS = {
  kind: "NetworkFunctionConfig",
  name: "public-address",
  spec: {
    tables: {
      public_address: {
        defaultAction: { name: "use_address", parameters: { addr: "10.0.0.100", mac: "02:00:00:00:01:00" } },
      },
    },
  },
};

function chain(standby: number) {
  const common = { standby, targetSelector: { tier: "middle" } };
  const functions = {
    firewall: { p4File: "builtin:stateful-firewall", ...common },
    nat: { p4File: "builtin:nat", configRef: PUBLIC_ADDRESS.name, rewrites: true, ...common },
  };
  return { kind: "ServiceGraph", name: "chain", spec: { functions, chain: ["h1", "firewall", "nat", "h2"] } };
}

/** TCP connections from `h1` to `h2`, half of which carry data only inwards, and so cannot put lost state back. */
export interface Connections {
  /** Whether every one delivers a line that is sent from now on, within `timeoutMs`. */
  areAlive(timeoutMs: number): Promise<boolean>;
  close(): void;
}

/** A lab in which `h1` reaches `h2` through a stateful firewall and a NAT, which share one of the middle switches. */
export interface Site extends TrafficLab {
  readonly record: Lab;
  setStandbys(count: number): Promise<void>;
  /** Waits until the whole fleet is up and at rest, and returns the switch that holds the two functions. */
  settle(): Promise<string>;
  /** Deletes a switch's target and Links, which come back with no failures counted, so that flap damping delays no trial. */
  forgive(name: string): Promise<void>;
  connect(): Promise<Connections>;
}

export async function startSite(): Promise<Site> {
  const lab = await startTrafficLab("bmv2", TOPOLOGY, { window: Number.POSITIVE_INFINITY, graceMs: 300 });
  const { view, client } = lab;
  const { config, hosts } = await lab.driver.status();
  const startPeer = (host: number, ...args: string[]): ChildProcess =>
    spawn("ip", ["netns", "exec", hosts[host]?.namespace ?? "", process.execPath, PEER, ...args], {
      env: toolEnvironment(),
      stdio: ["ignore", "pipe", "ignore"],
    });
  const server = startPeer(1, "serve", PORT);
  let standbys = 0;

  const holders = (): string[] => [
    ...new Set(view.all("NetworkFunction").flatMap((nf) => (isServing(nf) && nf.status.placement?.target) || [])),
  ];
  function isAtRest(): boolean {
    const [targets, links, nfs] = [view.all("P4Target"), view.all("Link"), view.all("NetworkFunction")];
    return (
      targets.filter((each) => isTrue(each, "Ready") && (each.status.usage?.cpu ?? 1) < CALM_CPU).length ===
        MIDDLES.length + EDGES.length &&
      links.filter(({ status }) => status.phase === "Up").length === MIDDLES.length * EDGES.length &&
      nfs.length === 2 * (1 + standbys) &&
      nfs.every((nf) => isTrue(nf, "Ready") && (isServing(nf) || standbyReasonOf(nf) === "InSync")) &&
      view.all("FlowRule").every((rule) => isCurrentlyTrue(rule, "Ready") && !rule.status.spareLegs?.length)
    );
  }

  async function settle(): Promise<string> {
    await view.until("the fleet is at rest", isAtRest);
    await client.sync({});
    const [holder = "", ...others] = holders();
    if (others.length === 0) return holder;
    // Standbys are placed one by one, so they may have been on different switches.
    const rest = MIDDLES.filter((name) => name !== holder);
    await lab.editTargets(rest, { verb: "drain", force: false });
    await view.until(`both functions are on ${holder}`, () => `${holders()}` === holder);
    await lab.editTargets(rest, { verb: "cordon", unschedulable: false });
    return settle();
  }

  async function connect(): Promise<Connections> {
    const peer = startPeer(0, "open", SERVER, PORT, `${CONNECTIONS}`);
    let sentAtMs: number[] = [];
    if (peer.stdout) createInterface(peer.stdout).on("line", (line) => (sentAtMs = JSON.parse(line)));
    async function areAlive(timeoutMs: number): Promise<boolean> {
      const fromMs = Date.now();
      const haveDelivered = (): boolean => sentAtMs.filter((ms) => ms > fromMs).length === CONNECTIONS;
      while (!haveDelivered() && peer.exitCode === null && Date.now() < fromMs + timeoutMs) await sleep(20);
      return haveDelivered();
    }
    return { areAlive, close: () => void peer.kill() };
  }

  const dispose = (): Promise<void> => {
    server.kill();
    return lab.dispose();
  };
  try {
    if (server.stdout) await once(server.stdout, "data");
    return {
      ...lab,
      record: requireLab(dirname(dirname(config))),
      async setStandbys(count) {
        standbys = count;
        await lab.submit("apply", [PUBLIC_ADDRESS, chain(count)], "--wait");
      },
      settle,
      async forgive(name) {
        const links = view.all("Link").filter(({ spec }) => [spec.a, spec.b].some((end) => end.startsWith(`${name}:`)));
        const references = links.map(({ kind, metadata }) => ({ kind, name: metadata.name }));
        await client.delete({ references: [...references, { kind: "P4Target", name }] });
      },
      connect,
      dispose,
    };
  } catch (error) {
    await dispose();
    throw error;
  }
}
