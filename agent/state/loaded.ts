import pLimit, { type LimitFunction } from "p-limit";
import { FleetError } from "../../base/fleet-error.ts";
import type { StateShape } from "../../bmv2/link/channel/gate.ts";
import { recordsBytes } from "../../bmv2/link/channel/protocol.ts";
import type { Program } from "../../p4/program.ts";
import type { Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { DataFolder } from "../data-folder.ts";
import type { Settings } from "../options.ts";
import type { Session } from "../p4runtime/session.ts";
import type { PipelineRecord } from "../stored-state.ts";
import type { Entries } from "../tables/section.ts";
import { Channel } from "./channel.ts";
import { StatefulNf } from "./stateful-nf.ts";

/** A resident as the Assignment has it. It has no entries while those are bad. */
export interface Assigned {
  readonly resident: Resident;
  readonly program?: Program & { readonly state?: StateShape | undefined };
  readonly entries?: Entries;
}

/** The part of a sync's context that NFs' state needs. */
export interface StateContext {
  readonly settings: Settings;
  readonly folder: DataFolder;
  readonly session: Session;
  readonly nfs: readonly Assigned[];
  /** Raises a StateReset Event, and resolves once that would survive a crash. */
  reportReset(resident: Resident, why: string, names?: readonly string[]): Promise<void>;
}

/** The channel's name for a pipeline. */
export const tagOf = ({ cookie }: Pick<PipelineRecord, "cookie">): number => Number(cookie & 0xffffffn);

/** The NFs with registers in the pipeline that forwards, each behind a lock that outlasts pipelines and sessions. */
export class LoadedNfs {
  #channel: Channel | undefined;
  #bound: { channel: Channel; record: PipelineRecord } | undefined;
  /** The serial of the last pipeline that answered in an earlier session. */
  #answeredSerial: number | undefined;
  #nfs: ReadonlyMap<string, StatefulNf> = new Map();
  readonly #locks = new Map<string, LimitFunction>();

  /** `wake` asks for another sync, because some NF's gate must be looked at. */
  constructor(private readonly wake: () => void) {}

  channelOf(session: Session): Channel {
    if (this.#channel?.session !== session) this.#channel = new Channel(session, this.wake);
    return this.#channel;
  }

  /** Returns whether a packet from the CPU port was the channel's. */
  receive(packet: Uint8Array): boolean {
    return this.#channel?.receive(packet) ?? false;
  }

  /** Says that `record` forwards. */
  bind(session: Session, record: PipelineRecord): void {
    const channel = this.channelOf(session);
    const { channel: before, record: known } = this.#bound ?? {};
    if (channel === before && record.serial === known?.serial && record.cookie === known.cookie) return;
    if (before?.hasAnswered) this.#answeredSerial = known?.serial;
    const room = recordsBytes(record.residents.flatMap(({ state }) => state?.registers ?? []));
    const nfs = record.residents.flatMap(({ uid, slot, state, gate }) => {
      const address = { channel, tag: tagOf(record), slot, recordsBytes: room };
      return state ? [[uid, new StatefulNf(address, state, gate !== undefined)] as const] : [];
    });
    for (const nf of this.#nfs.values()) nf.gate.leave();
    [this.#bound, this.#nfs] = [{ channel, record }, new Map(nfs)];
    for (const [uid, lock] of this.#locks) if (!this.#nfs.has(uid) && lock.activeCount === 0) this.#locks.delete(uid);
  }

  get(uid: string): StatefulNf | undefined {
    return this.#nfs.get(uid);
  }

  /** Whether an NF's state can be taken out of the switch and put back. */
  isPortable(uid: string): boolean {
    if (!this.#bound || !this.#nfs.get(uid)?.isWithinLimit) return false;
    return this.#bound.channel.hasAnswered || this.#bound.record.serial === this.#answeredSerial;
  }

  /** Runs `work` on an NF, once nothing else is being done with it. */
  use<T>(uid: string, work: (nf: StatefulNf) => Promise<T>): Promise<T> {
    return this.lock([uid], async () => {
      const nf = this.#nfs.get(uid);
      if (!nf) throw new FleetError("unavailable", "the NF is not on its switch");
      return work(nf).catch((error: unknown) => {
        this.unsettle(uid);
        throw error;
      });
    });
  }

  /** Has the next sync look at an NF's gate. */
  unsettle(uid: string): void {
    const nf = this.#nfs.get(uid);
    if (!nf?.isSettled) return;
    nf.isSettled = false;
    this.wake();
  }

  /** Only a sync takes several locks, and syncs do not overlap, so their order does not matter. */
  lock<T>([uid, ...others]: readonly string[], work: () => Promise<T>): Promise<T> {
    if (uid === undefined) return work();
    const lock = this.#locks.get(uid) ?? pLimit(1);
    this.#locks.set(uid, lock);
    return lock(() => this.lock(others, work));
  }
}
