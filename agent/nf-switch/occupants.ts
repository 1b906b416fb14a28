import { createPacketIo, type PacketIo } from "../../bmv2/switch/p4runtime/packet-io.ts";
import { unpackProgram } from "../../p4/program.ts";
import type { DataFolder } from "../data-folder.ts";
import { packetOutPath } from "../fabric/steering.ts";
import type { Mode } from "../pipeline/pipeline.ts";
import { tagOf } from "../state/loaded.ts";
import type { PipelineRecord, StoredState } from "../stored-state.ts";
import type { Section } from "../tables/section.ts";

/** An assigned resident as one pipeline has it, with what its messages are translated by. */
export interface Occupant {
  readonly uid: string;
  readonly slot: number;
  readonly record: PipelineRecord;
  readonly section: Section;
  readonly packetIo: PacketIo;
  /** The number by which its program knows the CPU port. */
  readonly cpuPort: number | undefined;
  /** The path of its packet-outs, on a Shared target. */
  readonly path: number;
  /** False once it has been assigned another program, under which the pipeline's ids may mean other objects. */
  readonly isCurrent: boolean;
}

/** Says whose a message is. A resident that is no longer assigned is not found, so its slot's next holder gets nothing of its. */
export interface Occupants {
  committed(): readonly Occupant[];
  byUid(uid: string): Occupant | undefined;
  /** In the pipeline with this tag, which may have been committed a moment before that is stored. */
  bySlot(tag: number, slot: number): Occupant | undefined;
  /** The owner of a P4Info object, by the switch's id for it. */
  byObject(id: number): Occupant | undefined;
}

export function createOccupants(folder: DataFolder, mode: Mode, isDedicated: boolean): Occupants {
  const programs = new WeakMap<PipelineRecord["residents"][number], Pick<Occupant, "section" | "packetIo" | "path">>();
  let known: { state: StoredState; committed: Occupant[]; pending: Occupant[] } | undefined;

  function occupantsOf(record: PipelineRecord | undefined): Occupant[] {
    if (!record) return [];
    return record.residents.flatMap((loaded) => {
      const { uid, slot, program } = loaded;
      const resident = folder.state.assignment?.residents.find((each) => each.uid === uid && each.slot === slot);
      const packed = folder.blobs.get(program);
      if (!resident || !packed) return [];
      let decoded = programs.get(loaded);
      if (!decoded) {
        const { p4info } = unpackProgram(packed);
        decoded = { section: mode.sectionOf(slot, p4info), packetIo: createPacketIo(p4info), path: packetOutPath(uid) };
        programs.set(loaded, decoded);
      }
      const cpuPort = (isDedicated ? loaded : resident).cpuPort;
      return { ...decoded, uid, slot, record, cpuPort, isCurrent: resident.program === program };
    });
  }

  function current(): NonNullable<typeof known> {
    const { state } = folder;
    if (known?.state !== state)
      known = { state, committed: occupantsOf(state.pipeline), pending: occupantsOf(state.pending) };
    return known;
  }

  return {
    committed: () => current().committed,
    byUid: (uid) => current().committed.find((each) => each.uid === uid),
    bySlot(tag, slot) {
      const sentIt = (each: Occupant): boolean => each.slot === slot && tagOf(each.record) === tag;
      return current().committed.find(sentIt) ?? current().pending.find(sentIt);
    },
    byObject: (id) => current().committed.find(({ isCurrent, section }) => isCurrent && section.toProgram(id) !== 0),
  };
}
