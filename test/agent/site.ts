import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pino } from "pino";
import { type Agent, type AgentOptions, startAgent } from "../../agent/agent.ts";
import { type SwitchKind, startLocalSwitch } from "../../bmv2/lab/local-switch.ts";
import { JOIN_TOKEN, startFakeController } from "./fake-controller.ts";

const PROBE_MAGIC = 0x02503450;

/** An agent that is not started yet, with its own controller, data folder and log. */
export async function prepareAgent(switchAddress: string) {
  const controller = await startFakeController();
  const dataDir = await mkdtemp(join(tmpdir(), "p4fleet-agent-"));
  const logged: string[] = [];
  const log = pino({}, { write: (line) => void logged.push(JSON.parse(line).msg) });
  const options: AgentOptions = {
    name: "s1",
    controller: { address: controller.address, token: JOIN_TOKEN },
    switch: { address: switchAddress, deviceId: 0n },
    ports: [1, 2, 3, 4, 5, 6],
    dataDir,
    log,
  };
  let agent: Agent | undefined;
  const stopAgent = async () => agent?.stop();
  return {
    controller,
    logged,
    options,
    stopAgent,
    entities: () => agent.entities,
    streams: () => agent.streams,
    /** Starts the agent, or restarts it. Its earlier reports are forgotten. */
    async startAgent(changes: Partial<AgentOptions> = {}) {
      await stopAgent();
      controller.forgetReports();
      agent = await startAgent({ ...options, ...changes });
    },
    async stop() {
      await stopAgent();
      await controller.stop();
      await rm(dataDir, { recursive: true, force: true });
    },
  };
}

/** A switch whose ports a test can use, or plug cables into. */
export async function startSwitch(kind: SwitchKind) {
  const cables = new Map<number, (frame: Uint8Array) => void>();
  const left: { port: number; frame: Buffer }[] = [];
  const onTransmit = (port: number, bytes: Uint8Array) => {
    const frame = Buffer.from(bytes);
    if (cables.has(port)) cables.get(port)?.(frame);
    else if (frame.length < 4 || frame.readUInt32BE() !== PROBE_MAGIC) left.push({ port, frame });
  };
  let running = await startLocalSwitch(kind, { onTransmit });
  const { address } = running;
  return {
    address,
    cables,
    /** The frames that have left by ports with no cable, apart from probes. */
    left,
    inject: (port: number, frame: Uint8Array) => running.inject(port, frame),
    /** For an agent whose links are probed during its relinks. */
    aroundCommit: (commit: () => Promise<void>) => running.aroundCommit?.(commit) ?? commit(),
    stop: () => running.stop(),
    /** Starts a stopped switch again, empty, at the same address. */
    async boot() {
      running = await startLocalSwitch(kind, { address, onTransmit });
    },
  };
}
