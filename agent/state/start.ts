import { GateState } from "../../bmv2/link/channel/protocol.ts";
import { fromBytes } from "../../p4/bytes.ts";
import { byId, nameOf } from "../../p4/p4info/lookup.ts";
import type { Program } from "../../p4/program.ts";
import type { Assigned, StateContext } from "./loaded.ts";
import type { Snapshot } from "./snapshot.ts";
import type { RegisterWrite, StatefulNf } from "./stateful-nf.ts";

/** What a relink took from an NF: null if it had no state of its own yet, and "lost" if that should be there and is not. */
export type Carried = Snapshot | null | "lost" | undefined;

/** The values that an NF's config gives to registers which have no state. */
export function initialValues({
  program,
  entries,
}: Pick<Assigned, "entries"> & { program?: Pick<Program, "p4info"> }): RegisterWrite[] {
  return (entries?.registers ?? []).flatMap(({ registerId, index, data }) => {
    const register = byId(program?.p4info.registers ?? [], registerId);
    if (!register || data?.data.case !== "bitstring") return [];
    return { name: nameOf(register), index: index && Number(index.index), value: fromBytes(data.data.value) };
  });
}

/**
 * Takes an NF's gate from wherever a push, a crash or a failure left it to where it should be: open, with the
 * NF's state behind it, or shut for a transfer. Returns false if that must wait for the NF's entries.
 */
export async function settle(
  context: StateContext,
  assigned: Assigned,
  nf: StatefulNf,
  carried: Carried,
): Promise<boolean> {
  const { resident, entries } = assigned;
  const cells = await nf.gate.set();
  if (nf.hasState(cells)) {
    await nf.gate.open();
    return true;
  }
  const kept = cells.state === GateState.INITIAL ? carried : undefined;
  if (kept && kept !== "lost") {
    await nf.fill(kept.image, initialValues(assigned));
    nf.gate.addLost(kept.lost);
    const misfits = nf.misfitsIn(kept.image);
    if (misfits.length > 0) await reportMisfits(context, assigned, misfits);
    await nf.start({ clock: kept.clock, origin: kept.origin });
    return true;
  }
  if (resident.transfer) {
    await nf.vacate();
    return true;
  }
  if (!entries) return false;
  if (kept === "lost") await context.reportReset(resident, "the agent's copy of them was lost during a relink");
  await nf.fill(new Map(), initialValues(assigned));
  await nf.start({ clock: 0 });
  return true;
}

export function reportMisfits(context: StateContext, { resident }: Assigned, names: readonly string[]): Promise<void> {
  return context.reportReset(resident, "its new program drops them, or changes their width or size", names);
}
