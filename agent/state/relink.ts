import { Refused } from "../p4runtime/channel.ts";
import { CommitRefused } from "../status.ts";
import type { PipelineRecord } from "../stored-state.ts";
import { type LoadedNfs, type StateContext, tagOf } from "./loaded.ts";
import { encodeSnapshots, type Snapshot, type Snapshots } from "./snapshot.ts";
import type { StatefulNf } from "./stateful-nf.ts";

/*
 * A COMMIT clears every register, so the agent takes NFs' state out before it and puts it back after:
 *
 *   copy while they run -> shut -> read what has changed -> store -> seal -> COMMIT -> write -> replay -> open
 *
 * Sealing is the commit point. Before it, the gates open by themselves if the agent dies. After it they stay shut, the
 * new pipeline's start shut, and the state is on disk, so the agent that comes back goes on from wherever this stopped.
 */

/**
 * Commits the saved pipeline `next`. If it took state out of the old one, it calls `restore` with that, while it still
 * has those NFs' locks. A `commit` that the switch refuses rejects with `Refused`, unless the old pipeline is known to run.
 */
export async function commitWithState(
  context: StateContext,
  loaded: LoadedNfs,
  next: PipelineRecord,
  commit: () => Promise<void>,
  restore: (snapshots: Snapshots) => Promise<void>,
): Promise<void> {
  const { session, folder } = context;
  const old = folder.state.pipeline;
  const uids = next.residents.flatMap(({ uid, gate }) => (gate === "carried" ? uid : []));
  // After a crash the COMMIT may have been done already, and only the data plane can tell.
  if (!old || uids.length === 0 || (await loaded.channelOf(session).forwardingTag()) !== tagOf(old)) return commit();

  loaded.bind(session, old);
  await loaded.lock(uids, async () => {
    const nfs = new Map(uids.flatMap((uid) => [loaded.get(uid) ?? []].flat().map((nf) => [uid, nf] as const)));
    const snapshots = new Map<string, Snapshot | null>();
    const reopen = (): Promise<unknown> => Promise.allSettled([...nfs].map(([uid, nf]) => reopened(uid, nf)));
    const reopened = async (uid: string, nf: StatefulNf): Promise<void> => {
      loaded.unsettle(uid);
      if (nf.hasState(await nf.gate.set().finally(() => nf.gate.leave()))) await nf.gate.open();
    };
    try {
      await forEach(nfs, (nf) => nf.catchUp());
      await forEach(nfs, async (nf, uid) => snapshots.set(uid, await nf.capture()));
      await folder.saveCarried(encodeSnapshots(next.serial, snapshots));
      await forEach(nfs, async (nf, uid) => snapshots.get(uid) && nf.gate.seal());
    } catch (error) {
      await reopen();
      throw error;
    }
    await commit().catch(async (error: unknown) => {
      if (!(error instanceof Refused)) throw error;
      await reopen();
      throw new CommitRefused(error);
    });
    loaded.bind(session, next);
    await forEach(nfs, async (nf, uid) => loaded.get(uid)?.gate.succeed(nf.gate));
    await restore(snapshots);
  });
}

/** Works on all at once, and waits for all even if one fails, so that no gate is still being changed when it rejects. */
export async function forEach<T>(
  items: ReadonlyMap<string, T>,
  work: (item: T, uid: string) => Promise<unknown>,
): Promise<void> {
  const results = await Promise.allSettled([...items].map(([uid, item]) => work(item, uid)));
  for (const result of results) if (result.status === "rejected") throw result.reason;
}
