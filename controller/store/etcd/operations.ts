import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  Compare_CompareTarget,
  type CompareSchema,
  type RequestOpSchema,
} from "../../../proto/gen/etcdserverpb/rpc_pb.ts";

export type Operation = MessageInitShape<typeof RequestOpSchema>;
export type Comparison = MessageInitShape<typeof CompareSchema>;

/* etcd's default limits are 128 operations and 1.5 MiB. These leave room for the fence. */
const MAX_OPERATIONS = 120;
const MAX_BYTES = 1 << 20;

/** The first key after all that start with `prefix`. */
export const endOf = (prefix: string): Uint8Array => Buffer.concat([Buffer.from(prefix), Buffer.of(0xff)]);

export const get = (key: string): Operation => ({
  request: { case: "requestRange", value: { key: Buffer.from(key) } },
});

export const put = (key: string, value: Uint8Array, lease = 0n): Operation => ({
  request: { case: "requestPut", value: { key: Buffer.from(key), value, lease } },
});

export const remove = (key: string, rangeEnd?: Uint8Array): Operation => ({
  request: { case: "requestDeleteRange", value: { key: Buffer.from(key), rangeEnd } },
});

export const isAbsent = (key: string): Comparison => ({
  key: Buffer.from(key),
  targetUnion: { case: "version", value: 0n },
});

export const holds = (key: string, value: Uint8Array): Comparison => ({
  key: Buffer.from(key),
  target: Compare_CompareTarget.VALUE,
  targetUnion: { case: "value", value },
});

export const isLeasedTo = (key: string, lease: bigint): Comparison => ({
  key: Buffer.from(key),
  target: Compare_CompareTarget.LEASE,
  targetUnion: { case: "lease", value: lease },
});

/** Cuts operations into groups that each fit one transaction. There is always at least one. */
export function inTransactions(operations: readonly Operation[]): Operation[][] {
  const groups: Operation[][] = [];
  let [group, bytes]: [Operation[], number] = [[], 0];
  for (const operation of operations) {
    const { key, value } = Object(operation.request?.value) as { key: Uint8Array; value?: Uint8Array };
    const size = key.length + (value?.length ?? 0);
    if (group.length === MAX_OPERATIONS || (group.length > 0 && bytes + size > MAX_BYTES)) {
      groups.push(group);
      [group, bytes] = [[], 0];
    }
    group.push(operation);
    bytes += size;
  }
  return [...groups, group];
}
