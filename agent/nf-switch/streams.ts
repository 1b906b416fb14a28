import { status } from "@grpc/grpc-js";
import { groupBy } from "../../base/group-by.ts";
import {
  decodeMarker,
  decodePacketIn,
  encodeMarker,
  encodePacketOut,
  startsLikeShim,
} from "../../bmv2/link/channel/protocol.ts";
import type { StreamMessage } from "../../bmv2/switch/p4runtime/arbitration.ts";
import { demand, refuse } from "../../bmv2/switch/p4runtime/protocol.ts";
import type { StreamLoss } from "../../p4/fabric/losses.ts";
import { byId } from "../../p4/p4info/lookup.ts";
import type {
  DigestList,
  DigestListAck,
  IdleTimeoutNotification,
  PacketIn,
  PacketOut,
  StreamMessageRequest,
} from "../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Session } from "../p4runtime/session.ts";
import type { Outgoing } from "../p4runtime/stream.ts";
import type { SyncContext } from "../pipeline/pipeline.ts";
import type { Prober } from "../probes/prober.ts";
import { NoReply } from "../state/channel.ts";
import { whyNoCpuPort, whyNoStreams } from "./capability.ts";
import { EarlyMessages } from "./early-messages.ts";
import { createOccupants, type Occupant } from "./occupants.ts";
import { createShare, PacketOutShares, type Share } from "./packet-out-share.ts";

/** Larger than any frame. */
const MAX_PACKET_BYTES = 1 << 16;
/** About what one sample of a digest takes. */
const SAMPLE_BYTES = 64;

/** Takes a packet-in, a digest or an idle timeout. False means that it had no room, and the message is counted as dropped. */
export type Listener = (message: StreamMessage) => boolean;

/** What passes between residents and their own controllers on a StreamChannel, under their programs' own ids and ports. */
export interface NfStreams {
  /**
   * Sends the resident's messages to `listener`, in place of any earlier one, until the result is called. It throws a
   * StatusError, with the remedy, if the switch or its pipeline cannot carry them.
   */
  listen(uid: string, listener: Listener): () => void;
  /**
   * Takes a packet-out or a digest's ack, and throws a StatusError if that is malformed. Past the resident's share it
   * returns a promise, and the caller should send no more for this resident until that has resolved.
   */
  send(uid: string, request: StreamMessageRequest): Promise<void> | undefined;
}

/** The streams as the rest of the agent sees them. */
export interface SwitchStreams extends NfStreams {
  /** Sends through `session` from now on. Call it whenever the switch has converged. */
  run(session: Session): void;
  receivePacket(packet: PacketIn): void;
  receiveDigests(list: DigestList): void;
  receiveIdleTimeouts(notification: IdleTimeoutNotification): void;
  /** What has been dropped since the agent started. */
  lossesOf(uid: string): Partial<Record<StreamLoss, number>>;
}

/** What is kept of a resident for as long as it is assigned. */
interface Account {
  readonly losses: Partial<Record<StreamLoss, number>>;
  readonly share: Share;
  /** Present if the resident has come by a move. */
  early?: EarlyMessages;
}

type StreamParts = Pick<SyncContext, "settings" | "mode" | "folder" | "states"> & { readonly prober: Prober };

export function createNfStreams({ settings, mode, folder, states, prober }: StreamParts): SwitchStreams {
  const listeners = new Map<string, Listener>();
  const accounts = new Map<string, Account>();
  const { dedicated } = mode.describe(settings);
  const occupants = createOccupants(folder, mode, dedicated);
  /** Whether the switch runs a program as it is, and so packs and unpacks that program's controller headers itself. */
  const isNative = settings.driver.registers !== "channel";
  let session: Session | undefined;
  /** The latest check that a Dedicated switch answers on its CPU port. A Shared one's probes show that. */
  let check: { session: Session; serial: number; hasFailed: boolean } | undefined;
  const live = (): Session | undefined => (session?.ended.aborted ? undefined : session);
  const shares = new PacketOutShares({
    backlog: () => live()?.backlog() ?? 0,
    mark: isNative ? undefined : (number) => live()?.sendPacket(encodeMarker(number)),
  });

  function accountOf(uid: string): Account {
    const account = accounts.get(uid) ?? { losses: {}, share: createShare() };
    accounts.set(uid, account);
    return account;
  }

  function lose(uid: string, loss: StreamLoss, count = 1): void {
    const { losses } = accountOf(uid);
    losses[loss] = (losses[loss] ?? 0) + count;
  }

  function deliver(uid: string, update: StreamMessage["update"], loss: StreamLoss, count = 1): boolean {
    const isTaken = listeners.get(uid)?.({ update }) ?? false;
    if (!isTaken) lose(uid, loss, count);
    return isTaken;
  }

  function whenHeard(uid: string, bytes: number, work: () => void): void {
    if (!accounts.get(uid)?.early?.defer(work, bytes)) work();
  }

  function requireCapability(occupant: Occupant | undefined): void {
    const problem = occupant && whyNoStreams(occupant.record, settings);
    if (problem) refuse(status.FAILED_PRECONDITION, problem);
    const isSilent = prober.lacksCpuPort() || (check?.hasFailed && !states.loaded.channelOf(check.session).hasAnswered);
    if (isSilent) refuse(status.FAILED_PRECONDITION, whyNoCpuPort(settings));
  }

  /** The packet-out that the switch must be sent for the NF to get this one. */
  function translatePacket({ packetIo, slot, cpuPort, path }: Occupant, packet: PacketOut): Pick<PacketOut, "payload"> {
    const frame = packetIo.toFrame(packet);
    demand(frame.length <= MAX_PACKET_BYTES, `a packet-out has at most ${MAX_PACKET_BYTES} bytes`);
    if (isNative) return packet;
    const remedy = "give it a cpuPort that is not among its ports";
    demand(cpuPort !== undefined, `the NF has no CPU port; ${remedy}`, status.FAILED_PRECONDITION);
    if (!dedicated) return { payload: encodePacketOut({ slot, port: cpuPort, path }, frame) };
    demand(!startsLikeShim(frame), "a packet-out cannot start with 02:50:34:46, as p4fleet's own packets do");
    return { payload: frame };
  }

  function translateAck({ section }: Occupant, ack: DigestListAck): DigestListAck {
    demand(byId(section.p4info.digests, ack.digestId), `the P4Info has no digest with id ${ack.digestId}`);
    return { ...ack, digestId: section.toSwitch(ack.digestId) };
  }

  function translate(occupant: Occupant, update: StreamMessageRequest["update"]): [update: Outgoing, bytes: number] {
    if (update.case === "digestAck") return [{ case: update.case, value: translateAck(occupant, update.value) }, 0];
    demand(update.case === "packet", "it is no packet-out or digest ack");
    const value = translatePacket(occupant, update.value);
    return [{ case: update.case, value }, value.payload.length];
  }

  function checkCpuPort(through: Session): void {
    const record = folder.state.pipeline;
    if (!dedicated || record?.ioPort === undefined) return;
    if (check?.session === through && check.serial === record.serial) return;
    const started = { session: through, serial: record.serial, hasFailed: false };
    check = started;
    states.loaded
      .channelOf(through)
      .forwardingTag()
      .catch((error: unknown) => {
        started.hasFailed = error instanceof NoReply;
      });
  }

  return {
    listen(uid, listener) {
      requireCapability(occupants.byUid(uid));
      listeners.set(uid, listener);
      accounts.get(uid)?.early?.release();
      return () => void (listeners.get(uid) === listener && listeners.delete(uid));
    },
    send(uid, { update }) {
      const occupant = occupants.byUid(uid);
      requireCapability(occupant);
      const [translated, bytes = 0] = occupant ? translate(occupant, update) : [];
      const [through, { share }] = [live(), accountOf(uid)];
      const isSent = translated && through && shares.offer(share, bytes, () => through.send(translated));
      if (!isSent) lose(uid, "packetOuts");
      return share.wait;
    },
    run(next) {
      session = next;
      const assigned = new Set(folder.state.assignment?.residents.map(({ uid }) => uid));
      for (const uid of accounts.keys()) if (!assigned.has(uid)) accounts.delete(uid);
      for (const { uid, transfer } of folder.state.assignment?.residents ?? [])
        if (transfer && !listeners.has(uid)) accountOf(uid).early ??= new EarlyMessages();
      checkCpuPort(next);
    },
    receivePacket(packet) {
      const marker = isNative ? undefined : decodeMarker(packet.payload);
      if (marker !== undefined) return shares.echoed(marker);
      const wrapped = isNative ? undefined : decodePacketIn(packet.payload);
      const occupant = isNative ? occupants.committed()[0] : wrapped && occupants.bySlot(wrapped.tag, wrapped.slot);
      if (!occupant) return;
      const value = wrapped ? occupant.packetIo.toPacketIn(wrapped.frame) : packet;
      const { uid } = occupant;
      if (value) whenHeard(uid, packet.payload.length, () => deliver(uid, { case: "packet", value }, "toController"));
      else lose(uid, "toController");
    },
    receiveDigests(list) {
      const occupant = occupants.byObject(list.digestId);
      const value = occupant && { ...list, digestId: occupant.section.toProgram(list.digestId) };
      whenHeard(occupant?.uid ?? "", SAMPLE_BYTES * list.data.length, () => {
        if (value && deliver(occupant.uid, { case: "digest", value }, "digests", list.data.length)) return;
        // The switch reports no sample again while its list is unacknowledged, so one that is dropped is acknowledged here.
        live()?.send({ case: "digestAck", value: { digestId: list.digestId, listId: list.listId } });
      });
    },
    receiveIdleTimeouts({ tableEntry: entries, timestamp }) {
      for (const [occupant, own] of groupBy(entries, ({ tableId }) => occupants.byObject(tableId))) {
        if (!occupant) continue;
        const tableEntry = own.map((entry) => ({ ...entry, tableId: occupant.section.toProgram(entry.tableId) }));
        const update = { case: "idleTimeoutNotification", value: { tableEntry, timestamp } } as const;
        deliver(occupant.uid, update, "idleTimeouts", own.length);
      }
    },
    lossesOf: (uid) => accounts.get(uid)?.losses ?? {},
  };
}
