import { formatCell, INDEX_BYTES, recordBytes } from "../../../../../p4/registers/image.ts";
import type { ReadRegistersResponse } from "../../../../../proto/gen/p4fleet/v1/fleet_pb.ts";

/** The first few cells of a register that are not zero. */
export interface RegisterExcerpt {
  readonly name: string;
  readonly size: number;
  readonly cells: readonly { readonly index: number; readonly value: string }[];
  /** How many of the cells that were read are not zero. */
  readonly nonZero: number;
  /** False if the NF has more state than one answer holds, so that some cells may not have been read. */
  readonly isWhole: boolean;
}

/** Takes at most `limit` cells of each register from the first part of an NF's state. */
export function excerptsOf({ labels, state }: ReadRegistersResponse, limit: number): RegisterExcerpt[] {
  return labels.flatMap(({ name, alias, signed }) => {
    const register = state?.registers.find((each) => each.name === name);
    // The compiler leaves out a register that the program never uses.
    if (!register) return [];
    const { width, size, cells: records } = register;
    const step = recordBytes(register);
    const numberAt = (from: number, to: number): bigint =>
      records.subarray(from, to).reduce((number, byte) => (number << 8n) | BigInt(byte), 0n);
    const nonZero = Math.floor(records.length / step);
    const cells = Array.from({ length: Math.min(limit, nonZero) }, (_, at) => {
      const value = numberAt(at * step + INDEX_BYTES, (at + 1) * step);
      return {
        index: Number(numberAt(at * step, at * step + INDEX_BYTES)),
        value: formatCell(signed ? BigInt.asIntN(width, value) : value, width),
      };
    });
    return { name: alias, size, cells, nonZero, isWhole: !state?.more };
  });
}
