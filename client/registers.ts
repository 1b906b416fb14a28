import { FleetError, invalid } from "../base/fleet-error.ts";
import { applyPages, cellsOf, type Image } from "../p4/registers/image.ts";
import type { RegisterLabel } from "../proto/gen/p4fleet/v1/fleet_pb.ts";
import type { FleetClient } from "./rpc.ts";

/** Some cells of one NF's registers, as the controller takes them. It checks the names and the index. */
export interface Selection {
  readonly reference: { kind?: string | undefined; name: string; namespace: string };
  readonly register?: string | undefined;
  readonly index?: string | undefined;
}

/** What was read of an NF's registers. Packets go on meanwhile, so the cells may be from different moments. */
export interface Reading {
  /** The NF, which for a Deployment is its replica. */
  readonly name: string;
  readonly labels: readonly RegisterLabel[];
  readonly image: Image;
  /** The NF's own clock at the end of the reading. */
  readonly clockUs: bigint;
}

export interface NamedCell {
  readonly register: string;
  readonly index: number;
  readonly value: bigint;
}

/** `nf` is NAME or KIND/NAME. */
export function selectionOf(
  nf: string,
  namespace: string,
  { register, index }: { register?: string | undefined; index?: number | string | undefined } = {},
): Selection {
  const [, kind, name] = /^(?:([^/]+)\/)?([^/]+)$/.exec(nf) ?? [];
  if (name === undefined) throw invalid(`${JSON.stringify(nf)} names no NF; write NAME, or deploy/NAME`);
  return { reference: { kind, name, namespace }, register, index: index?.toString() };
}

/** Asks for one part after another, and puts them together. */
export async function readRegisters(client: FleetClient, asked: Selection): Promise<Reading> {
  const image: Image = new Map();
  for (let selection = asked, cursor = ""; ; ) {
    const { name, labels, state, error } = await client.readRegisters({ selection, cursor });
    if (error) throw new FleetError("unavailable", error);
    if (state?.first) image.clear();
    applyPages(image, state?.registers ?? []);
    if (!state?.more) return { name, labels, image, clockUs: state?.clockUs ?? 0n };
    selection = { ...asked, reference: { name, namespace: asked.reference.namespace } };
    cursor = state.cursor;
  }
}

/** The cells that are not zero, by register and then by index. */
export function cellsIn({ labels, image }: Reading): NamedCell[] {
  return labels.flatMap(({ name, alias, signed }) => {
    const register = image.get(name);
    if (!register) return [];
    return cellsOf(register).map(({ index, value }) => ({
      register: alias,
      index,
      value: signed ? BigInt.asIntN(register.width, value) : value,
    }));
  });
}
