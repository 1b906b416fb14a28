import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { FleetError } from "../../base/fleet-error.ts";
import { connectLink } from "../../bmv2/lab/link.ts";
import { chooseSwitch, type SwitchKind } from "../../bmv2/lab/local-switch.ts";
import { newNetwork, planOf } from "../../bmv2/lab/network.ts";
import { logTail, runRecorded } from "../../bmv2/lab/recorded-process.ts";
import { BUILDER, requireMininet } from "../../bmv2/lab/requirements.ts";
import type { SwitchAddress, Topology } from "../../bmv2/lab/topology.ts";
import { freeAddresses, reserveForwards } from "./addresses.ts";
import { declare, waitUntilReady } from "./fleet.ts";
import { exclusively, type Lab, prepareFolder, readLab, writeLab } from "./folder.ts";
import { startParts, stopReason, takeDown } from "./lifecycle.ts";
import { agentParts, controllerPart, forwarderParts, recordedAs, switchParts } from "./parts.ts";
import { isWhole } from "./status.ts";

export interface UpOptions {
  folder: string;
  topology: Topology;
  /** Defaults to BMv2 where it is installed. */
  switchKind?: SwitchKind | undefined;
  switchLogLevel?: string | undefined;
  /** Where to serve the P4Runtime of the NFs that `populate` makes. */
  addresses?: readonly SwitchAddress[] | undefined;
  /** Runs once the fleet is ready. */
  populate?: ((lab: Lab, signal: AbortSignal) => Promise<void>) | undefined;
  /** Ends the start, which then fails. */
  signal: AbortSignal;
  /** Gets progress and warnings. */
  note(line: string): void;
}

/**
 * Starts a lab in the background, in place of any broken one in its folder, and returns once it can
 * carry packets. A start that fails leaves only logs.
 */
export async function bringUp(options: UpOptions): Promise<Lab> {
  const { folder, topology, note } = options;
  const python = await requireMininet();
  const switchKind = chooseSwitch(options.switchKind);
  prepareFolder(folder);
  return exclusively(folder, async () => {
    await removeLast(readLab(folder), note);
    const { forwards, release } = await reserveForwards(options.addresses ?? [], note);
    try {
      const [controllerAddress = "", ...switchAddresses] = await freeAddresses(1 + topology.switches.length);
      const lab: Lab = {
        ...newNetwork(topology),
        folder,
        phase: "starting",
        switchKind,
        switchLogLevel: options.switchLogLevel,
        controllerAddress,
        switchAddresses,
        forwards: forwards.length > 0 ? forwards : undefined,
      };
      return await recordStart(lab, async () => {
        await start(lab, python, options);
        await release();
        await startParts(forwarderParts(lab), options.signal);
      });
    } finally {
      await release();
    }
  });
}

/** Writes the lab's record before and after its start, and takes the lab down if that fails. */
async function recordStart(lab: Lab, work: () => Promise<void>): Promise<Lab> {
  writeLab(lab);
  try {
    await work();
  } catch (error) {
    await takeDown(lab);
    throw error;
  }
  const started: Lab = { ...lab, phase: "up" };
  writeLab(started);
  return started;
}

async function removeLast(last: Lab | undefined, note: UpOptions["note"]): Promise<void> {
  if (!last || last.phase === "down") return;
  if (isWhole(last)) {
    throw new FleetError(
      "already_exists",
      `a lab is up already in ${last.folder}; end it with \`p4fleet lab down\`, or give --data for a second one`,
    );
  }
  note("removing what is left of the last lab");
  await takeDown(last);
}

async function start(lab: Lab, python: string, { signal, note, populate }: UpOptions): Promise<void> {
  for (const made of ["logs", "pids"].map((name) => join(lab.folder, name))) {
    rmSync(made, { recursive: true, force: true });
    mkdirSync(made);
  }
  note("building the network");
  await buildNetwork(lab, python, signal);
  const undelayed = [];
  for (const link of lab.topology.cables) {
    if (link.bandwidthMbps === undefined && !link.delayMs) continue;
    if ((await connectLink(lab, link)) === "undelayed") undelayed.push(link);
  }
  if (undelayed.length > 0) note("warning: this kernel has no netem, so delays are declared but packets do not wait");

  note("starting the controller, switches and agents");
  await startParts([controllerPart(lab), ...switchParts(lab)], signal);
  // Links are declared before any agent runs, so that none is discovered under another name.
  await declare(lab, signal);
  await startParts(agentParts(lab), signal);
  await waitUntilReady(lab, signal);
  await populate?.(lab, signal);
}

async function buildNetwork(lab: Lab, python: string, signal: AbortSignal): Promise<void> {
  const plan = join(lab.folder, "network.json");
  writeFileSync(plan, planOf(lab));
  const builder = recordedAs(lab, "mininet");
  const status = await runRecorded(builder, [python, BUILDER, plan], signal);
  if (signal.aborted) throw new FleetError("deadline_exceeded", `${stopReason(signal)}: Mininet had not finished`);
  if (status !== 0) throw new FleetError("unavailable", `Mininet could not build the network:\n${logTail(builder)}`);
}
