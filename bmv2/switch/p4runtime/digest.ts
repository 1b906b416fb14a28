import type { MessageInitShape } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import { toBytes } from "../../../p4/bytes.ts";
import { idOf } from "../../../p4/p4info/lookup.ts";
import type { Digest as DigestInfo } from "../../../proto/gen/p4/config/v1/p4info_pb.ts";
import {
  Update_Type as Change,
  type DigestEntry,
  type DigestListSchema,
} from "../../../proto/gen/p4/v1/p4runtime_pb.ts";
import { demand, type EntityInit } from "./protocol.ts";

export type DigestListInit = MessageInitShape<typeof DigestListSchema>;

/** Bounds what is remembered for a client that never acknowledges. */
const MAX_UNACKNOWLEDGED = 1 << 16;
const MAX_TIMER_MS = 2 ** 31 - 1;

/** Gathers one digest's samples into lists. A sample is not repeated until its list is acknowledged or times out. */
export class Digest {
  private entry: DigestEntry | undefined;
  private gathered = new Map<string, bigint[]>();
  private timer: NodeJS.Timeout | undefined;
  private lastListId = 0n;
  private readonly sentLists = new Map<bigint, { samples: string[]; expiresMs: number }>();
  private readonly sentSamples = new Set<string>();

  constructor(
    private readonly info: DigestInfo,
    private readonly send: (list: DigestListInit) => void,
  ) {}

  write(change: Change, entry: DigestEntry): void {
    if (change === Change.INSERT) demand(!this.entry, "the digest is configured already", status.ALREADY_EXISTS);
    else demand(this.entry, "the digest is not configured", status.NOT_FOUND);
    if (change === Change.DELETE) this.stop();
    else this.entry = entry;
  }

  read(): EntityInit[] {
    demand(this.entry, "the digest is not configured", status.NOT_FOUND);
    return [{ case: "digestEntry", value: this.entry }];
  }

  sample(values: bigint[]): void {
    if (!this.entry) return;
    const { maxListSize = 0, maxTimeoutNs = 0n } = this.entry.config ?? {};
    for (const [listId, { expiresMs }] of this.sentLists) {
      if (expiresMs > performance.now() && this.sentSamples.size < MAX_UNACKNOWLEDGED) break;
      this.acknowledge(listId);
    }
    const sample = values.join();
    if (this.sentSamples.has(sample)) return;
    this.gathered.set(sample, values);
    if (maxTimeoutNs <= 0n || this.gathered.size >= (maxListSize || MAX_UNACKNOWLEDGED)) this.flush();
    else this.timer ??= setTimeout(() => this.flush(), Math.min(Number(maxTimeoutNs) / 1e6, MAX_TIMER_MS));
  }

  acknowledge(listId: bigint): void {
    for (const sample of this.sentLists.get(listId)?.samples ?? []) this.sentSamples.delete(sample);
    this.sentLists.delete(listId);
  }

  stop(): void {
    this.takeGathered();
    this.sentLists.clear();
    this.sentSamples.clear();
    this.entry = undefined;
  }

  private takeGathered(): Map<string, bigint[]> {
    const { gathered } = this;
    clearTimeout(this.timer);
    this.timer = undefined;
    this.gathered = new Map();
    return gathered;
  }

  private flush(): void {
    const gathered = this.takeGathered();
    const listId = ++this.lastListId;
    const expiresMs = performance.now() + Number(this.entry?.config?.ackTimeoutNs ?? 0n) / 1e6;
    this.sentLists.set(listId, { samples: [...gathered.keys()], expiresMs });
    for (const sample of gathered.keys()) this.sentSamples.add(sample);

    const bitstring = (value = 0n) => ({ data: { case: "bitstring" as const, value: toBytes(value) } });
    const data = [...gathered.values()].map((values) =>
      this.info.typeSpec?.typeSpec.case === "bitstring"
        ? bitstring(values[0])
        : { data: { case: "struct" as const, value: { members: values.map((value) => bitstring(value)) } } },
    );
    this.send({ digestId: idOf(this.info), listId, data, timestamp: BigInt(Date.now()) * 1_000_000n });
  }
}
