import { status } from "@grpc/grpc-js";
import {
  Update_Type as Change,
  type CloneSessionEntry,
  type MulticastGroupEntry,
  type PacketReplicationEngineEntry,
  type Replica as WrittenReplica,
} from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import type { Replica } from "../datapath/surroundings.ts";
import { decodeBits, demand, type EntityInit, refuse } from "./protocol.ts";

const [LAST_ID, LAST_PORT] = [32767, 511];

/** The multicast groups of a switch, or its clone sessions. */
class ReplicaSets<T extends { replicas: WrittenReplica[] }> {
  readonly live = new Map<number, Replica[]>();
  private readonly written = new Map<number, { entry: T; inherited: Replica[] }>();

  constructor(private readonly kind: string) {}

  write(change: Change, id: number, entry: T): void {
    demand(id !== 0, `0 is not a ${this.kind} id`);
    const before = this.written.get(id);
    if (change === Change.INSERT) demand(!before, `${this.kind} ${id} exists`, status.ALREADY_EXISTS);
    else demand(before, `there is no ${this.kind} ${id}`, status.NOT_FOUND);
    if (change === Change.DELETE) {
      this.written.delete(id);
      this.live.delete(id);
      return;
    }
    const inherited = before?.inherited ?? this.live.get(id) ?? [];
    this.live.set(id, [...inherited, ...decodeReplicas(entry.replicas)]);
    this.written.set(id, { entry, inherited });
  }

  read(id: number): T[] {
    if (id === 0) return [...this.written.values()].map(({ entry }) => entry);
    return [this.written.get(id)?.entry ?? refuse(status.NOT_FOUND, `there is no ${this.kind} ${id}`)];
  }

  forget(): void {
    this.written.clear();
  }
}

/** The packet replication engine. It belongs to the switch, and not to a pipeline. */
export class Replication {
  private readonly groups = new ReplicaSets<MulticastGroupEntry>("multicast group");
  private readonly sessions = new ReplicaSets<CloneSessionEntry>("clone session");

  multicastGroup(id: number): readonly Replica[] {
    return this.groups.live.get(id) ?? [];
  }

  cloneSession(id: number): readonly Replica[] {
    return this.sessions.live.get(id) ?? [];
  }

  write(change: Change, { type }: PacketReplicationEngineEntry): void {
    demand(type.case, "it is neither a multicast group nor a clone session");
    if (type.case === "multicastGroupEntry") {
      demand(type.value.multicastGroupId <= LAST_ID, `a group id is at most ${LAST_ID}`, status.OUT_OF_RANGE);
      this.groups.write(change, type.value.multicastGroupId, type.value);
    } else {
      demand(type.value.sessionId <= LAST_ID, `a session id is at most ${LAST_ID}`);
      const { classOfService, packetLengthBytes } = change === Change.DELETE ? NO_OPTIONS : type.value;
      demand(classOfService === 0, "a clone has no class of service", status.UNIMPLEMENTED);
      demand(packetLengthBytes === 0, "a clone cannot be truncated", status.UNKNOWN);
      this.sessions.write(change, type.value.sessionId, type.value);
    }
  }

  read({ type }: PacketReplicationEngineEntry): EntityInit[] {
    demand(type.case, "it is neither a multicast group nor a clone session");
    const found =
      type.case === "multicastGroupEntry"
        ? this.groups.read(type.value.multicastGroupId).map((value) => ({ case: type.case, value }))
        : this.sessions.read(type.value.sessionId).map((value) => ({ case: type.case, value }));
    return found.map((each) => ({ case: "packetReplicationEngineEntry", value: { type: each } }));
  }

  /**
   * What a pipeline push does on BMv2: groups and sessions go on replicating, but reads no longer show
   * them, and an INSERT of the same id adds to their replicas.
   */
  forget(): void {
    this.groups.forget();
    this.sessions.forget();
  }
}

const NO_OPTIONS = { classOfService: 0, packetLengthBytes: 0 };

export function decodeReplicas(written: readonly WrittenReplica[]): Replica[] {
  const replicas = written.map(({ portKind, instance }) => {
    demand(portKind.case, "a replica has no port");
    const port = portKind.case === "egressPort" ? portKind.value : Number(decodeBits(portKind.value, 32));
    demand(port <= LAST_PORT, `a replica's port is at most ${LAST_PORT}`, status.UNKNOWN);
    return { port, instance };
  });
  const distinct = new Set(replicas.map(({ port, instance }) => `${port}/${instance}`));
  demand(distinct.size === replicas.length, "a replica is listed twice");
  return replicas.sort((a, b) => a.instance - b.instance || a.port - b.port);
}
