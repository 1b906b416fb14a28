import { setTimeout as sleep } from "node:timers/promises";
import type { SwitchKind } from "../../bmv2/lab/local-switch.ts";
import type { EntriesConfig } from "../../p4/entries/config.ts";
import type { Program } from "../../p4/program.ts";
import { resident } from "../agent/assignments.ts";
import { createInbox } from "../bmv2/switch/rig.ts";
import type { Stage } from "./stage.ts";
import { cpuPortFor, startTended, withRawPacketIo } from "./tended.ts";
import { outputOf } from "./trial.ts";

/** Gives each program a Dedicated target, whose agent wraps it in the channel. Its push is an update in place. */
export async function startDedicated(kind: SwitchKind): Promise<Stage> {
  const left = createInbox<string>();
  const target = await startTended(kind, { mode: "dedicated" }, (port, frame) => left.put(outputOf(port, frame)));
  let loads = 0;
  let loaded: { uid: string; program: Program; config: EntriesConfig; cpuPort: number | undefined };
  const plan = (program: Program) => ({
    residents: [{ ...resident(loaded.uid, 1, withRawPacketIo(program), loaded.config), cpuPort: loaded.cpuPort }],
  });

  return {
    name: `dedicated on ${kind}`,
    load(program, script) {
      loaded = { uid: `subject-${++loads}`, program, config: script.config, cpuPort: cpuPortFor(script) };
      target.listen(loaded.uid, loaded.cpuPort, left.put);
      return target.assign(plan(program));
    },
    async send({ port, frame }, count) {
      target.device.inject(port, frame);
      // Nothing shows when a packet has been dropped. This only keeps such packets from piling up.
      if (count === 0) await sleep(1);
    },
    pushAmid(packets) {
      const { p4info, deviceConfig } = loaded.program;
      // A space gives the program another digest, and changes nothing else.
      const update = { p4info, deviceConfig: Buffer.concat([deviceConfig, Buffer.from(" ")]) };
      return target.pushAmid(plan(update), packets, ({ port, frame }) => target.device.inject(port, frame));
    },
    left,
    counts: () => target.counts(loaded.uid, loaded.program),
    cells: () => target.cells(loaded.uid),
    losses: () => target.losses(loaded.uid),
    isBreached: () => false,
    stop: target.stop,
  };
}
