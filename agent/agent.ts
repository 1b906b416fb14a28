import { FleetError } from "../base/fleet-error.ts";
import { Captures } from "./capture/captures.ts";
import { lockFolder, openDataFolder } from "./data-folder.ts";
import { createFleetClock } from "./fleet-clock.ts";
import { hostUsage } from "./host-usage.ts";
import { serveMonitoring } from "./monitoring/server.ts";
import { createNfEntities, type NfEntities } from "./nf-switch/entities.ts";
import { createNfStreams, type NfStreams } from "./nf-switch/streams.ts";
import { copyWritten } from "./nf-switch/take-over.ts";
import { createTunnels } from "./nf-switch/tunnel/tunnels.ts";
import { type AgentOptions, type Settings, settingsOf } from "./options.ts";
import type { Parts } from "./parts.ts";
import { DEDICATED } from "./pipeline/dedicated.ts";
import { createPipelineReconciler } from "./pipeline/reconciler.ts";
import { SHARED } from "./pipeline/shared.ts";
import { watchCarrier } from "./probes/carrier.ts";
import { createResets, type Resets } from "./state/resets.ts";
import { NfStates } from "./state/states.ts";
import { createStatus } from "./status.ts";
import { tendSwitch } from "./tend-switch.ts";
import { followController } from "./uplink/follow.ts";
import { createAlarm } from "./waits.ts";
import { WrittenNfs } from "./written/written-nfs.ts";

export type { AgentOptions };

export interface Agent {
  /** `http://HOST:PORT`, if it serves metrics. */
  readonly metricsAddress: string | undefined;
  /** What `port-forward` reaches through the controller. */
  readonly entities: NfEntities;
  readonly streams: NfStreams;
  /** Leaves the switch forwarding as it is. */
  stop(): Promise<void>;
}

/**
 * Keeps one switch equal to its Assignment. It resolves without waiting for the switch or the
 * controller, and retries both for ever. Bad options or an unusable data folder are a FleetError.
 */
export async function startAgent(options: AgentOptions): Promise<Agent> {
  const settings = settingsOf(options);
  const unlock = await lockFolder(settings.dataDir);
  try {
    const agent = await run(settings);
    return { ...agent, stop: () => agent.stop().finally(unlock) };
  } catch (error) {
    unlock();
    throw error;
  }
}

async function run(settings: Settings): Promise<Agent> {
  const folder = await openDataFolder(settings.dataDir, settings.name);
  // Starts a sample, so that the first report has one.
  hostUsage();
  const status = createStatus(settings.log);
  const mode = settings.mode === "shared" ? SHARED : DEDICATED;
  const prober = mode.createProber(settings, folder, status);
  const [assigned, resets] = [createAlarm(), createResets(folder, status)];
  const uplink: Parts["uplink"] = {};
  const written = await WrittenNfs.open({ settings, sectionOf: mode.sectionOf, reportLoss: resets.raise });
  const wake = (): void => {
    assigned.ring();
    status.changed.ring();
  };
  const clock = createFleetClock(folder, settings.wallClock, wake);
  const states: NfStates = new NfStates(
    {
      async pull(request, signal) {
        if (!uplink.pull) throw new FleetError("unavailable", "the agent cannot reach the controller");
        return uplink.pull(request, signal);
      },
      copyWritten: (resident, id) => copyWritten({ reconciler, states, written }, resident, id),
      writeCounters: (uid, counters, how) => reconciler.importCounters(uid, counters, how),
      afterSync: (uid) => reconciler.takeTurn(uid, async () => {}),
      onProgress: status.changed.ring,
    },
    wake,
  );
  const reportReset: Resets["report"] = async (resident, why, names) => {
    if (!names) await written.renew(resident.uid);
    await resets.report(resident, why, names);
  };
  const streams = createNfStreams({ settings, mode, folder, states, prober });
  const reconciler = createPipelineReconciler(
    { settings, mode, folder, states, written, notify: status.notify, reportReset },
    {
      prober,
      wake,
      streamLossesOf: streams.lossesOf,
      now: clock.now,
      interfaceMtus: () => carrier.mtus(),
      tapsAmong: (residents) => captures.tapsAmong(residents),
    },
  );
  const captures: Captures = new Captures({ settings, folder, prober, reconciler });
  const core = { settings, mode, folder, status, prober, reconciler, states, written, resets, uplink, assigned };
  const seams = { entities: createNfEntities(core), streams };
  const onFaults = (faults: readonly { port: number }[]): void => {
    for (const { port } of faults) prober.noteNoCarrier(port);
    status.changed.ring();
  };
  const carrier = await watchCarrier(settings, onFaults, assigned.ring);
  const parts = { ...core, ...seams, clock, carrier, captures, tunnels: createTunnels({ ...core, ...seams }) };
  const monitoring =
    settings.metricsListen &&
    (await serveMonitoring(settings.metricsListen, parts).catch(async (error: unknown) => {
      await carrier.stop();
      throw error;
    }));

  // Assignments pass between the two loops through the data folder, so neither waits for the other's peer.
  const life = new AbortController();
  const loops = Promise.all([tendSwitch(parts, life.signal), followController(parts, life.signal)]);
  return {
    metricsAddress: monitoring?.address,
    ...seams,
    async stop() {
      await Promise.all([parts.tunnels.stop(), captures.stop()]);
      life.abort();
      states.stop();
      await monitoring?.close();
      await loops;
      await carrier.stop();
      clock.remember();
      await written.flushed();
      await folder.flushed();
    },
  };
}
