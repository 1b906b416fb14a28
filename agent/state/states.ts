import { FleetError, failedPrecondition } from "../../base/fleet-error.ts";
import type { Image } from "../../p4/registers/image.ts";
import type { ReadState, Resident } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import type { PipelineRecord } from "../stored-state.ts";
import { NoReply } from "./channel.ts";
import { type Assigned, LoadedNfs, type StateContext, tagOf } from "./loaded.ts";
import { readNative, writeNative } from "./native-registers.ts";
import type { Part, RegisterLog } from "./register-log.ts";
import { commitWithState, forEach } from "./relink.ts";
import { decodeSnapshots, type Snapshots } from "./snapshot.ts";
import { Standby } from "./standby.ts";
import { type Carried, settle } from "./start.ts";
import type { RegisterWrite, StatefulNf } from "./stateful-nf.ts";
import { type Heir, IncomingTransfer, type Progress, type TransferParts } from "./transfer.ts";

/** What a report says of a resident's state. */
export interface StateReport {
  readonly portable: boolean;
  readonly transfer?: Progress & { readonly id: string };
}

/** Looks after the state of the switch's NFs: carries it across pushes, takes it over from other NFs, and reads and writes it. */
export class NfStates {
  readonly loaded: LoadedNfs;
  readonly #parts: TransferParts;
  readonly #transfers = new Map<string, Heir>();
  readonly #errors = new WeakMap<StatefulNf, string>();
  /** The NFs that were tried while the switch had never answered. They are not tried again until it does. */
  readonly #unanswered = new WeakSet<StatefulNf>();
  /** As of the last sync. */
  #context: StateContext | undefined;
  /** The reading of native registers that is being sent in parts. */
  #nativeLog: RegisterLog | undefined;

  constructor(parts: Omit<TransferParts, "loaded">, wake: () => void) {
    this.loaded = new LoadedNfs(wake);
    this.#parts = { ...parts, loaded: this.loaded };
  }

  /** Commits the saved pipeline `next`, with the state of the NFs that it marks as carried. */
  commit(context: StateContext, next: PipelineRecord, commit: () => Promise<void>): Promise<void> {
    return commitWithState(context, this.loaded, next, commit, (snapshots) =>
      forEach(this.#assignedIn(context, next, snapshots.keys()), (assigned, uid) => {
        const nf = this.loaded.get(uid);
        return nf ? this.#settle(context, assigned, nf, snapshots.get(uid)) : Promise.resolve();
      }),
    );
  }

  /** Brings every gate of the pipeline that forwards to where it should be, and starts and stops transfers. */
  async sync(context: StateContext, record: PipelineRecord): Promise<void> {
    const { loaded } = this;
    this.#context = context;
    loaded.bind(context.session, record);
    loaded.channelOf(context.session).forgetAllBut(tagOf(record));
    const nfs = this.#assignedIn(context, record);
    const all = this.#assignedIn(
      context,
      record,
      record.residents.map(({ uid }) => uid),
    );
    const withdrawn = new Set<string>();
    for (const [uid, transfer] of this.#transfers) {
      if (transfer.id !== all.get(uid)?.resident.transfer?.id) withdrawn.add(uid);
      // One that is done starts again if the NF is in doubt, as after a restart of the switch. It ends at once if all is well.
      else if (!transfer.isDone || loaded.get(uid)?.isSettled !== false) continue;
      transfer.stop();
      this.#transfers.delete(uid);
      loaded.unsettle(uid);
    }

    const carried = new Set(record.residents.flatMap(({ uid, gate }) => (gate === "carried" ? uid : [])));
    const { hasAnswered } = loaded.channelOf(context.session);
    let stored: Promise<Snapshots> | undefined;
    await forEach(nfs, async (assigned, uid) => {
      const nf = loaded.get(uid);
      if (!nf || nf.isSettled || (this.#unanswered.has(nf) && !hasAnswered)) return;
      stored ??= context.folder.readCarried().then((text) => decodeSnapshots(record.serial, text));
      const snapshot = (await stored).get(uid);
      await loaded.use(uid, () =>
        this.#settle(context, assigned, nf, snapshot === undefined && carried.has(uid) ? "lost" : snapshot),
      );
    });
    if ([...nfs.keys()].every((uid) => loaded.get(uid)?.isSettled)) await context.folder.dropCarried();

    for (const [uid, assigned] of all) {
      const { transfer } = assigned.resident;
      if (!transfer) continue;
      const latest = { context, assigned, transfer };
      const running = this.#transfers.get(uid);
      if (running) running.update(latest);
      else if (transfer.checkpoints) this.#transfers.set(uid, new Standby(this.#parts, latest));
      else this.#transfers.set(uid, new IncomingTransfer(this.#parts, latest, withdrawn.has(uid)));
    }
  }

  reportOf(uid: string): StateReport {
    const transfer = this.#transfers.get(uid);
    return { portable: this.loaded.isPortable(uid), transfer: transfer && { id: transfer.id, ...transfer.progress } };
  }

  /** Why a resident's gate cannot be opened. Empty if nothing is wrong with it. */
  errorOf(uid: string): string {
    const nf = this.loaded.get(uid);
    return (nf && this.#errors.get(nf)) ?? "";
  }

  async read(uid: string, { cursor, exact }: ReadState): Promise<Part & { clockUs?: bigint }> {
    const { context, program } = this.#reach(uid);
    const { checkpoints } = context.nfs.find(({ resident }) => resident.uid === uid)?.resident.transfer ?? {};
    if (checkpoints && !checkpoints.promoted) return this.loaded.use(uid, (nf) => nf.readCopy(cursor));
    if (context.settings.driver.registers === "channel") return this.loaded.use(uid, (nf) => nf.read(cursor, exact));
    if (!this.#nativeLog?.isMidway(cursor)) this.#nativeLog = await readNative(context.session, program.p4info);
    return this.#nativeLog.partAfter(cursor);
  }

  async imageOf(uid: string): Promise<Image> {
    if (!this.hasRegisters(uid)) return new Map();
    const { context, program } = this.#reach(uid);
    if (context.settings.driver.registers === "channel") return this.loaded.use(uid, (nf) => nf.image());
    return (await readNative(context.session, program.p4info)).image;
  }

  /** A write to a register that the compiler has left out does nothing, so ask `whyUnwritable` first. */
  async write(uid: string, writes: readonly RegisterWrite[]): Promise<void> {
    if (writes.length === 0) return;
    const { context, program } = this.#reach(uid);
    if (context.settings.driver.registers !== "channel") return writeNative(context.session, program.p4info, writes);
    await this.loaded.use(uid, (nf) => nf.write(writes));
  }

  whyUnwritable(uid: string, name: string): string | undefined {
    const registers = this.loaded.get(uid)?.shape.registers;
    if (name === "" || !registers || registers.some((register) => register.name === name)) return undefined;
    return `the compiler left register ${name} out of the program, which never uses it`;
  }

  /** Whether an NF's program keeps any registers. It throws, with the remedy, if it does and they cannot be reached. */
  hasRegisters(uid: string): boolean {
    const context = this.#context;
    const { program } = context?.nfs.find(({ resident }) => resident.uid === uid) ?? {};
    const hasChannel = context?.settings.driver.registers === "channel";
    if (program && (hasChannel ? !program.state : program.p4info.registers.length === 0)) return false;
    this.#reach(uid);
    return true;
  }

  /** Whether a resident has all of the state that its Transfer brings. */
  hasTakenOver({ uid, transfer }: Resident): boolean {
    const running = this.#transfers.get(uid);
    return running !== undefined && running.id === transfer?.id && running.isDone;
  }

  stop(): void {
    for (const transfer of this.#transfers.values()) transfer.stop();
  }

  /** Refuses, with the remedy, an NF whose registers cannot be reached. */
  #reach(uid: string): { context: StateContext; program: NonNullable<Assigned["program"]> } {
    const context = this.#context;
    const { program } = context?.nfs.find(({ resident }) => resident.uid === uid) ?? {};
    if (!context || !program) throw new FleetError("not_found", "the NF is not loaded");
    const { driver, driverName } = context.settings;
    if (!driver.registers) throw failedPrecondition(`the ${driverName} driver cannot reach registers`);
    if (driver.registers !== "channel") return { context, program };
    if (!this.loaded.get(uid)) {
      throw failedPrecondition(
        "the pipeline has no way to the NF's registers, as when an earlier p4fleet pushed it; it gets one when the NF is next loaded",
      );
    }
    if (!this.loaded.channelOf(context.session).hasAnswered) throw failedPrecondition(whyUnanswered(context));
    return { context, program };
  }

  /** The residents that are both in a pipeline and assigned, by uid: `only` these, or else those with registers. */
  #assignedIn({ nfs }: StateContext, record: PipelineRecord, only?: Iterable<string>): Map<string, Assigned> {
    const uids = new Set(only ?? record.residents.flatMap(({ uid, state }) => (state ? uid : [])));
    return new Map(nfs.filter(({ resident }) => uids.has(resident.uid)).map((nf) => [nf.resident.uid, nf]));
  }

  /** One NF that cannot be started is that NF's error. Any other failure is the switch's, and the sync is tried again. */
  async #settle(context: StateContext, assigned: Assigned, nf: StatefulNf, carried: Carried): Promise<void> {
    this.#errors.delete(nf);
    try {
      nf.isSettled = await settle(context, assigned, nf, carried);
    } catch (error) {
      if (error instanceof NoReply && !carried && !this.loaded.channelOf(context.session).hasAnswered) {
        this.#unanswered.add(nf);
        if (nf.startsShut) this.#errors.set(nf, `its registers cannot be written: ${whyUnanswered(context)}`);
      } else if (error instanceof FleetError && error.code === "invalid_argument") {
        this.#errors.set(nf, `its registers cannot be written: ${error.message}`);
      } else {
        throw error;
      }
    }
  }
}

/** The port is built into a pipeline, and a push to change it would clear registers that cannot be read first. */
function whyUnanswered({ settings: { cpuPort }, folder }: StateContext): string {
  const built = folder.state.pipeline?.cpuPort ?? cpuPort;
  const again = "delete the NF and apply it again";
  if (built !== cpuPort)
    return `its pipeline was built for CPU port ${built}, and the agent now has ${cpuPort}; ${again}`;
  const remedy = `start it with --cpu-port ${cpuPort}, or give the agent its --cpu-port and then ${again}`;
  return `the switch does not answer on CPU port ${cpuPort}; ${remedy}`;
}
