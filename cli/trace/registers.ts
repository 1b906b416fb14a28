import { FleetError } from "../../base/fleet-error.ts";
import type { TraceEvent } from "../../bmv2/switch/datapath/surroundings.ts";
import type { Engine } from "../../bmv2/switch/engine.ts";
import { readRegisters } from "../../client/registers.ts";
import type { FleetClient } from "../../client/rpc.ts";
import { fromBytes } from "../../p4/bytes.ts";
import { aliasOf, byId, nameOf } from "../../p4/p4info/lookup.ts";
import { cellTypeOf } from "../../p4/p4info/registers.ts";
import { cellsOf, formatCell, type Image } from "../../p4/registers/image.ts";
import type { Occupant } from "./stand-in.ts";
import type { Step } from "./steps.ts";
import { ownObject } from "./tables.ts";

/** What an NF's registers hold on its switch and the time on its clock, or why that could not be read. */
export type LiveRegisters = { readonly image: Image; readonly clockUs: number } | { readonly error: string };

/** Reads the registers of the NFs that have any. An NF that cannot be read does not end the trace. */
export async function readLive(
  client: FleetClient,
  namespace: string,
  occupants: readonly Occupant[],
): Promise<Map<Occupant, LiveRegisters>> {
  const read = async ({ name }: Occupant): Promise<LiveRegisters> => {
    try {
      const { image, clockUs } = await readRegisters(client, { reference: { name, namespace } });
      return { image, clockUs: Number(clockUs) };
    } catch (error) {
      if (error instanceof FleetError) return { error: error.message };
      throw error;
    }
  };
  const stateful = occupants.filter(({ p4info }) => p4info.registers.length > 0);
  return new Map(await Promise.all(stateful.map(async (each) => [each, await read(each)] as const)));
}

/** Gives an NF's registers in the engine their live values, or else those that its config starts them with. */
export function fillRegisters(engine: Engine, occupant: Occupant, live: LiveRegisters): void {
  const { prefix, p4info, initialValues } = occupant;
  if ("image" in live) {
    for (const register of live.image.values()) {
      const set = engine.cellWriter(prefix + register.name);
      for (const { index, value } of cellsOf(register)) set?.(index, value);
    }
    return;
  }
  for (const { registerId, index, data } of initialValues) {
    const register = byId(p4info.registers, registerId);
    if (!register || data?.data.case !== "bitstring") continue;
    const [set, value] = [engine.cellWriter(prefix + nameOf(register)), fromBytes(data.data.value)];
    for (const cell of index ? [Number(index.index)] : Array(register.size).keys()) set?.(cell, value);
  }
}

/** Nothing for a register that is not the NF's own. */
export function registerStep(
  occupant: Occupant,
  { access, register: { name, width, size }, index, value }: Extract<TraceEvent, { kind: "register" }>,
): Step | undefined {
  const info = ownObject(occupant, occupant.p4info.registers, name);
  if (!info) return undefined;
  const step = { kind: access, register: aliasOf(info), index };
  if (value === undefined) return { ...step, size };
  const isSigned = cellTypeOf(occupant.p4info, info)?.isSigned;
  return { ...step, value: formatCell(isSigned ? BigInt.asIntN(width, value) : value, width) };
}
