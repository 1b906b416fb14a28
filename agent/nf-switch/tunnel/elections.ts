import { status } from "@grpc/grpc-js";
import type { StreamMessage } from "../../../bmv2/switch/p4runtime/arbitration.ts";
import { demand, fromUint128, toUint128 } from "../../../bmv2/switch/p4runtime/protocol.ts";
import type { MasterArbitrationUpdate, Role, WriteRequest } from "../../../proto/gen/p4/v1/p4runtime_pb.ts";

/** As on BMv2. Viewers do not count. */
const MAX_CLIENTS = 16;
/** The highest ids of roles that have no client are forgotten beyond this many. */
const MAX_ROLES = 64;
const MAX_ROLE_LENGTH = 256;

/** One client's stream. */
export interface Bidder {
  /** A viewer is a backup whatever it bids, and its id is in nobody's way. */
  readonly isViewer: boolean;
  advise(message: StreamMessage): void;
}

interface Bid {
  readonly deviceId: bigint;
  readonly role: Role | undefined;
  readonly roleKey: string;
  readonly electionId: bigint | undefined;
  /** Whether the client's latest advisory said that it is primary. */
  isToldPrimary: boolean;
}

/** Clients of P4Runtime before 1.4 give a role a number. */
export const roleKeyOf = (name = "", id = 0n): string => (name || id === 0n ? name : `#${id}`);

/**
 * Decides which of one NF's clients is primary in each role, as the specification does: it is the one that has the
 * highest id ever seen, so no backup takes over without bidding. The device id is only echoed.
 */
export class Elections<Client extends Bidder> {
  readonly #bids = new Map<Client, Bid>();
  readonly #highest = new Map<string, bigint>();
  readonly #writes = new Set<Promise<unknown>>();

  /** `onChange` is called when `recipients` may have changed. */
  constructor(private readonly onChange: () => void) {}

  /** The primaries that know that they are, and so get packets and digests. */
  recipients(): Client[] {
    return [...this.#bids].flatMap(([bidder, { isToldPrimary }]) => (isToldPrimary ? [bidder] : []));
  }

  isPrimary(bidder: Client): boolean {
    const bid = this.#bids.get(bidder);
    return bid?.electionId !== undefined && bid.electionId === this.#highest.get(bid.roleKey);
  }

  /** An error ends the client's stream. */
  bid(bidder: Client, { deviceId, role, electionId: id }: MasterArbitrationUpdate): void {
    const before = this.#bids.get(bidder);
    const [roleKey, electionId] = [roleKeyOf(role?.name, role?.id), bidder.isViewer ? undefined : fromUint128(id)];
    const isSameSeat = !before || (before.deviceId === deviceId && before.roleKey === roleKey);
    demand(isSameSeat, "a stream cannot change its device id or role; open another", status.FAILED_PRECONDITION);
    demand(roleKey.length <= MAX_ROLE_LENGTH, `a role's name has at most ${MAX_ROLE_LENGTH} characters`);
    demand(!role?.config?.typeUrl, "every role has the whole pipeline; leave its config out");
    const rivals = [...this.#bids].flatMap(([other, bid]) => (other === bidder || other.isViewer ? [] : [bid]));
    const isTaken = rivals.some((bid) => bid.roleKey === roleKey && bid.electionId === electionId);
    demand(electionId === undefined || !isTaken, `another client has election id ${electionId}`);
    const hasRoom = bidder.isViewer || rivals.length < MAX_CLIENTS;
    demand(hasRoom, `the NF has ${MAX_CLIENTS} clients already`, status.RESOURCE_EXHAUSTED);

    const wasPrimary = this.isPrimary(bidder);
    const echoed = role && { ...role, config: undefined };
    this.#bids.set(bidder, { deviceId, role: echoed, roleKey, electionId, isToldPrimary: false });
    if (electionId !== undefined) this.#raise(roleKey, electionId);
    if (wasPrimary || this.isPrimary(bidder)) this.#adviseAll(roleKey);
    else this.#advise(bidder);
  }

  leave(bidder: Client): void {
    const [bid, wasPrimary] = [this.#bids.get(bidder), this.isPrimary(bidder)];
    this.#bids.delete(bidder);
    if (bid && wasPrimary) this.#adviseAll(bid.roleKey);
  }

  /** Takes note of an id that was seen before the NF moved here, or before the agent restarted. */
  recall(roleKey: string, electionId: bigint): void {
    if (roleKey.length <= MAX_ROLE_LENGTH && this.#raise(roleKey, electionId)) this.#adviseAll(roleKey);
  }

  requirePrimary({ role, roleId, electionId }: WriteRequest): void {
    const roleKey = roleKeyOf(role, roleId);
    const [id, highest] = [fromUint128(electionId), this.#highest.get(roleKey)];
    const remedy = `open a stream with ${highest === undefined ? "an election id" : `an election id of ${highest} or more`}`;
    const isAllowed = id === highest && this.#hasPrimary(roleKey);
    demand(isAllowed, `only the primary client may write; ${remedy}, and send that id`, status.PERMISSION_DENIED);
  }

  /** A new primary is told so only when the writes that were under way have ended. */
  noteWrite(write: Promise<unknown>): void {
    const forget = (): boolean => this.#writes.delete(write);
    this.#writes.add(write);
    write.then(forget, forget);
  }

  #inRole(roleKey: string): Client[] {
    return [...this.#bids].flatMap(([bidder, bid]) => (bid.roleKey === roleKey ? [bidder] : []));
  }

  #hasPrimary(roleKey: string): boolean {
    return this.#inRole(roleKey).some((bidder) => this.isPrimary(bidder));
  }

  #raise(roleKey: string, electionId: bigint): boolean {
    if (electionId <= (this.#highest.get(roleKey) ?? -1n)) return false;
    this.#highest.set(roleKey, electionId);
    if (this.#highest.size <= MAX_ROLES) return true;
    this.#highest.delete([...this.#highest.keys()].find((key) => !this.#hasPrimary(key)) ?? roleKey);
    return true;
  }

  #adviseAll(roleKey: string): void {
    for (const bidder of this.#inRole(roleKey)) {
      const bid = this.#bids.get(bidder);
      if (!this.isPrimary(bidder) || this.#writes.size === 0) this.#advise(bidder);
      else {
        void Promise.allSettled(this.#writes).then(() => {
          if (this.#bids.get(bidder) !== bid || !this.isPrimary(bidder)) return;
          this.#advise(bidder);
          this.onChange();
        });
      }
    }
    this.onChange();
  }

  #advise(bidder: Client): void {
    const bid = this.#bids.get(bidder);
    if (!bid) return;
    const { deviceId, role, roleKey } = bid;
    const highest = this.#highest.get(roleKey);
    const backup = bidder.isViewer ? "backup, as a viewer always is" : "backup";
    bid.isToldPrimary = this.isPrimary(bidder);
    const verdict = bid.isToldPrimary
      ? { message: "primary" }
      : this.#hasPrimary(roleKey)
        ? { code: status.ALREADY_EXISTS, message: backup }
        : { code: status.NOT_FOUND, message: `${backup}; there is no primary` };
    const electionId = highest === undefined ? undefined : toUint128(highest);
    bidder.advise({ update: { case: "arbitration", value: { deviceId, role, electionId, status: verdict } } });
  }
}
