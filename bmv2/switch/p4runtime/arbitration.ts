import type { MessageInitShape } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import type { StreamMessageResponseSchema, Uint128 } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { demand, fromUint128, toUint128 } from "./protocol.ts";

export type StreamMessage = MessageInitShape<typeof StreamMessageResponseSchema>;

/** One client's stream. */
export interface Client {
  send(message: StreamMessage): void;
}

interface Bid {
  deviceId: bigint;
  electionId: bigint;
}

const MAX_CLIENTS = 16;

const numberOf = (id: Uint128 | undefined): bigint => fromUint128(id) ?? 0n;

/**
 * Decides which client is primary, as BMv2 does and the specification does not: the highest id among
 * the open streams wins, however high an earlier one was, and any device id may be asked for.
 */
export class Arbitration {
  private readonly bids = new Map<Client, Bid>();

  /** An error ends the client's stream. */
  bid(client: Client, deviceId: bigint, id: Uint128 | undefined): void {
    const [before, electionId] = [this.bids.get(client), numberOf(id)];
    demand(!before || before.deviceId === deviceId, "a stream cannot change its device id", status.FAILED_PRECONDITION);
    if (before?.electionId === electionId) return;
    const rivals = this.ranked(deviceId).filter(([other]) => other !== client);
    demand(rivals.length < MAX_CLIENTS, `the switch has ${MAX_CLIENTS} clients already`, status.RESOURCE_EXHAUSTED);
    const isFree = rivals.every(([, bid]) => bid.electionId !== electionId);
    demand(isFree, `another client has election id ${electionId}`);
    const primary = this.primary(deviceId);
    this.bids.set(client, { deviceId, electionId });
    this.notify(deviceId, this.primary(deviceId) === primary ? client : undefined);
  }

  leave(client: Client): void {
    const bid = this.bids.get(client);
    const wasPrimary = bid && this.primary(bid.deviceId) === client;
    this.bids.delete(client);
    if (wasPrimary) this.notify(bid.deviceId);
  }

  primary(deviceId: bigint): Client | undefined {
    return this.ranked(deviceId)[0]?.[0];
  }

  /** With no stream open, only a request that has no id may write. */
  requirePrimary(deviceId: bigint, id: Uint128 | undefined): void {
    const [first] = this.ranked(deviceId);
    const allowed = first ? first[1].electionId === numberOf(id) : !id;
    demand(allowed, "only the primary client may write; open a stream with the highest id", status.PERMISSION_DENIED);
  }

  private ranked(deviceId: bigint): [Client, Bid][] {
    const own = [...this.bids].filter(([, bid]) => bid.deviceId === deviceId);
    return own.sort(([, a], [, b]) => (a.electionId > b.electionId ? -1 : 1));
  }

  private notify(deviceId: bigint, only?: Client): void {
    const ranked = this.ranked(deviceId);
    const electionId = toUint128(ranked[0]?.[1].electionId ?? 0n);
    for (const [rank, [client]] of ranked.entries()) {
      if (only && client !== only) continue;
      const verdict = rank === 0 ? { message: "primary" } : { code: status.ALREADY_EXISTS, message: "backup" };
      client.send({ update: { case: "arbitration", value: { deviceId, electionId, status: verdict } } });
    }
  }
}
