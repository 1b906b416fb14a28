import { setTimeout as sleep } from "node:timers/promises";
import { openSession } from "../../agent/p4runtime/session.ts";
import { type SwitchKind, startLocalSwitch } from "../../bmv2/lab/local-switch.ts";
import { encodeEntries } from "../../p4/entries/encode.ts";
import type { Program } from "../../p4/program.ts";
import { type Entity, Update_Type } from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import { createInbox } from "../bmv2/switch/rig.ts";
import { changeFor, countsAlone } from "./rehearsal.ts";
import type { Stage } from "./stage.ts";
import { outputOf } from "./trial.ts";

/** The drop port, so that a frame for any other port is seen. */
const CPU_PORT = 511;
const WRITE_ORDER = [
  "actionProfileMember",
  "actionProfileGroup",
  "tableEntry",
  "meterEntry",
  "packetReplicationEngineEntry",
];

/** Gives each program the whole switch, with nothing of the fabric or the linker. */
export async function startAlone(kind: SwitchKind): Promise<Stage> {
  const left = createInbox<string>();
  const device = await startLocalSwitch(kind, {
    cpuPort: CPU_PORT,
    onTransmit: (port, frame) => left.put(outputOf(port, frame)),
  });
  const session = await openSession({ address: device.address, deviceId: 0n, silenceMs: 60_000 });
  let loaded: Program;
  let replication: Entity[] = [];

  async function write(entities: Entity[], typeOf: (entity: Entity) => Update_Type): Promise<void> {
    const [refusal] = await session.write(entities.map((entity) => ({ type: typeOf(entity), entity })));
    if (refusal) throw new Error(`it refused a ${refusal.update.entity.entity.case}: ${refusal.reason}`);
  }

  return {
    name: `alone on ${kind}`,
    async load(program, { config }) {
      // Groups and sessions would outlive the push.
      await write(replication, () => Update_Type.DELETE);
      await session.push(program, 0n);
      loaded = program;
      const entities = encodeEntries(program.p4info, config);
      const ofKind = (kind: string) => entities.filter(({ entity }) => entity.case === kind);
      replication = ofKind("packetReplicationEngineEntry");
      for (const kind of WRITE_ORDER) await write(ofKind(kind), changeFor);
    },
    async send({ port, frame }, count) {
      device.inject(port, frame);
      // Nothing shows when a packet has been dropped. This only keeps such packets from piling up.
      if (count === 0) await sleep(1);
    },
    left,
    counts: () => countsAlone(session, loaded),
    losses: () => session.cookie().then(() => []),
    isBreached: () => false,
    async stop() {
      session.close();
      await device.stop();
    },
  };
}
