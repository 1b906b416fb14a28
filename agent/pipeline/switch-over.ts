import { GateState } from "../../bmv2/link/channel/protocol.ts";
import type { Nf, Pipeline, SyncContext } from "./pipeline.ts";

/*
 * The ways to change an NF's tables when no order of writes is safe under traffic, from the best to the worst: stage
 * a pipeline that has the new entries, hold the NF's packets at its gate, or have the fabric drop them meanwhile.
 */

/** Whether pushing the same programs again would be hitless, and cost no NF any of its state. */
export function canStage({ settings, nfs, states, written }: SyncContext): boolean {
  const keepsState = ({ resident: { uid, discardsState }, program }: Nf): boolean => {
    if (discardsState && written.get(uid)?.set?.size) return false;
    const hasRegisters = program && (program.state !== undefined || program.p4info.registers.length > 0);
    return !hasRegisters || (states.loaded.isPortable(uid) && !discardsState);
  };
  return settings.driver.stages && nfs.every(keepsState);
}

/** Whether an NF has a gate that the agent can reach. */
export const canHold = ({ states, session }: SyncContext, uid: string): boolean =>
  states.loaded.get(uid) !== undefined && states.loaded.channelOf(session).hasAnswered;

/** Whether there is a fabric, which drops the packets of a resident that does not serve. */
export const canCutOff = ({ fabric }: Pipeline): boolean => fabric.section.p4info.tables.length > 0;

/** Runs `work` while the NF's packets wait, and then replays them. If it fails, the next sync opens the gate. */
export function whileHeld<T>({ states }: SyncContext, uid: string, work: () => Promise<T>): Promise<T> {
  return states.loaded.use(uid, async (nf) => {
    const cells = await nf.gate.set();
    // A transfer has stopped it already, and cannot start it while this has its lock.
    if (!nf.hasState(cells) || cells.state === GateState.SEALED) return work();
    try {
      await nf.gate.shut();
      await nf.gate.seal();
    } finally {
      nf.gate.leave();
    }
    const result = await work();
    await nf.gate.open();
    return result;
  });
}
