import { z } from "zod";
import { applyPages, type Image, packPages } from "../../p4/registers/image.ts";

/** An NF's state at one moment, apart from its counters. `clock`, `origin` and `lost` are its gate's cells. */
export interface Snapshot {
  readonly image: Image;
  readonly clock: number;
  readonly origin: number;
  readonly lost: number;
}

/** By uid. Null stands for an NF that had no state of its own yet, being in the middle of a transfer. */
export type Snapshots = ReadonlyMap<string, Snapshot | null>;

const FORMAT = 1;

const register = z.object({ name: z.string(), width: z.int(), size: z.int(), cells: z.string() });
const snapshot = z.object({ registers: z.array(register), clock: z.int(), origin: z.int(), lost: z.int() });
const file = z.object({
  format: z.literal(FORMAT),
  /** Of the push that the state is for. */
  serial: z.int(),
  residents: z.array(z.tuple([z.string(), snapshot.nullable()])),
});

export function encodeSnapshots(serial: number, snapshots: Snapshots): string {
  const encode = ({ image, ...cells }: Snapshot): z.infer<typeof snapshot> => ({
    ...cells,
    registers: [...image.values()].map((each) => {
      const { name, width, size, cells: records } = packPages(each);
      return { name, width, size, cells: records.toString("base64") };
    }),
  });
  const residents = [...snapshots].map(([uid, each]) => [uid, each && encode(each)]);
  return JSON.stringify({ format: FORMAT, serial, residents });
}

/** Empty if the text is damaged, or was written for another push. */
export function decodeSnapshots(serial: number, text: string): Snapshots {
  const decode = ({ registers, ...cells }: z.infer<typeof snapshot>): Snapshot => {
    const image: Image = new Map();
    applyPages(
      image,
      registers.map((each) => ({ ...each, pages: [], cells: Buffer.from(each.cells, "base64") })),
    );
    return { ...cells, image };
  };
  try {
    const stored = file.parse(JSON.parse(text));
    return new Map(stored.serial === serial ? stored.residents.map(([uid, each]) => [uid, each && decode(each)]) : []);
  } catch {
    return new Map();
  }
}
