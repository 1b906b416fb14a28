import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createSecureContext } from "node:tls";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import pMap from "p-map";
import { readAccess } from "../../client/access-file.ts";
import { FleetService, WatchRequestSchema, WatchResponseSchema } from "../../proto/gen/p4fleet/v1/fleet_pb.ts";
import { TYPE_ANNOTATION, WORKLOAD_TYPES } from "../../resources/workload-types.ts";
import { type Call, Connection, callAll } from "./connection.ts";
import type { Contender } from "./contender.ts";
import { envelope, STREAM_TYPE, unwrapping } from "./envelopes.ts";
import { type Child, freePort, type Site } from "./processes.ts";
import { REPORT_MS, SimulatedAgent } from "./simulated-agent.ts";

/** Within the join token's rate limit. */
const STARTS_PER_SECOND = 900;
const TYPES = Object.keys(WORKLOAD_TYPES);

export interface P4fleetOptions {
  /** The path of the compiled `p4fleet`. */
  readonly command: string;
  readonly store: "LMDB" | "etcd";
  readonly targets: number;
  /** Whether the agents carry out their Assignments. */
  readonly obeys: boolean;
  readonly reportMs?: number;
  /** Whether the NFs have workload types, each of the three in turn. */
  readonly typed?: boolean | undefined;
  /** A folder for the controller's CPU profile. */
  readonly profile?: string | undefined;
}

export interface P4fleet extends Contender {
  readonly agents: readonly SimulatedAgent[];
  readonly controller: Child;
  /** What the controller took before any agent had joined. */
  readonly emptyRssMb: number;
  /** An admin's call to the FleetService. */
  callOf(method: string, message: object): Call;
  /** The call that watches every NF. */
  readonly watchCall: Call;
  /** Kills the controller, and starts another on its store. */
  restart(): Promise<void>;
}

/** The controller as users start it, under TLS, with a simulated agent for each target. */
export async function startP4fleet(site: Site, options: P4fleetOptions): Promise<P4fleet> {
  const { command, store, targets, obeys, profile, reportMs = REPORT_MS } = options;
  const [data, port] = [join(site.folder, "controller"), await freePort()];
  const shared = store === "etcd" ? await site.startEtcd() : undefined;
  const startController = (): Child =>
    site.start("controller", process.execPath, [
      ...(profile ? ["--cpu-prof", `--cpu-prof-dir=${profile}`] : []),
      ...[command, "controller", `--listen=127.0.0.1:${port}`, `--data=${data}`, "--tls"],
      ...(shared ? [`--store=etcd://${shared.address}`] : []),
    ]);
  let controller = startController();
  await site.until("the controller to start", () => site.logOf("controller").includes("is listening"));
  const emptyRssMb = controller.rssMb;
  const [admin, joining] = [readAccess(join(data, "admin.json")), readAccess(join(data, "agent.json"))];
  const server = { port, secureContext: createSecureContext({ ca: admin.ca }), name: admin.serverName };

  const agents = Array.from(
    { length: targets },
    (_, at) => new SimulatedAgent({ name: `t${at}`, server, joinToken: joining.token, obeys, reportMs }),
  );
  await stagger(agents, 0, (agent) => agent.join());
  // Spread over one period, so that the reports come evenly.
  await stagger(agents, reportMs, (agent) => void agent.run());
  await site.until("every agent to report", () => agents.every(({ isReporting }) => isReporting));

  const callOf = (method: string, message: object): Call => ({
    path: `/${FleetService.typeName}/${method}`,
    token: admin.token,
    body: JSON.stringify(message),
  });
  let submitted = 0;
  function submission(name: string): Call {
    const type = options.typed ? TYPES[submitted++ % TYPES.length] : undefined;
    return callOf("Apply", { resources: [JSON.stringify(networkFunction(name, type))] });
  }
  // As on the other side, one is bound before the clock starts. It makes the controller read the program.
  await callAll(server, 1, () => submission("first"));
  await site.until("the first binding", () => site.logOf("controller").includes('"reason":"Scheduled"'));

  const everyFunction = create(WatchRequestSchema, { reference: { kind: "NetworkFunction" } });
  const watchCall = {
    ...callOf("Watch", {}),
    type: STREAM_TYPE,
    body: envelope(toBinary(WatchRequestSchema, everyFunction)),
  };
  const watcher = new Connection(server);
  return {
    server,
    agents,
    emptyRssMb,
    callOf,
    watchCall,
    get controller() {
      return controller;
    },
    get processes() {
      return shared ? [controller, shared.etcd] : [controller];
    },
    submission,
    watch: (onBound) =>
      new Promise((resolve, reject) => {
        const onData = unwrapping((message) => {
          for (const text of fromBinary(WatchResponseSchema, message).resources) {
            const name = text.includes('"placement"') && /"name":"(nf-\d+)"/.exec(text)?.[1];
            if (name) onBound(name);
          }
          resolve();
        });
        watcher.call({ ...watchCall, onData }).catch(reject);
      }),
    async restart() {
      await controller.stop();
      controller = startController();
    },
    async stop() {
      // A profile is written only at a clean exit.
      await controller.stop(profile ? "SIGTERM" : "SIGKILL");
      watcher.close();
      for (const agent of agents) agent.stop();
    },
  };
}

async function stagger(
  agents: readonly SimulatedAgent[],
  overMs: number,
  step: (agent: SimulatedAgent) => unknown,
): Promise<void> {
  const gapMs = Math.max(overMs / agents.length, 1000 / STARTS_PER_SECOND);
  const startMs = performance.now();
  async function start(agent: SimulatedAgent, at: number): Promise<void> {
    await sleep(Math.max(0, startMs + at * gapMs - performance.now()));
    await step(agent);
  }
  await pMap(agents, start, { concurrency: 32 });
}

function networkFunction(name: string, type: string | undefined): object {
  const spec = { p4File: "builtin:wire", resources: { requests: { cpu: "100m", memory: "128Mi" } } };
  const annotations = type && { [TYPE_ANNOTATION]: type };
  return { apiVersion: "p4fleet/v1", kind: "NetworkFunction", metadata: { name, annotations }, spec };
}
