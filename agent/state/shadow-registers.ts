import pMap from "p-map";
import { invalid } from "../../base/fleet-error.ts";
import { arraysOf, DIRTY_ARRAY, Op } from "../../bmv2/link/channel/protocol.ts";
import {
  decodeCells,
  encodeCells,
  type Image,
  PAGE_CELLS,
  pageCount,
  pageDifference,
  type RegisterShape,
  recordBytes,
  splitIntoPages,
} from "../../p4/registers/image.ts";
import type { Channel } from "./channel.ts";
import { RegisterLog } from "./register-log.ts";

/** A READ keeps the switch's one ingress thread for about a millisecond at this many cells. */
const CELLS_PER_READ = 1024;
/** Few enough that the neighbours' packets get their turn, and that the replies fit the CPU port's queue. */
const COMMANDS_AT_ONCE = 4;
/** Catching up ends when a round finds so few pages changed, or no fewer than the last, or after so many rounds. */
const [FEW_PAGES, MAX_ROUNDS] = [16, 6];

/** Where an NF's arrays are, and how many bytes of records a command has room for there. */
export interface Address {
  readonly channel: Channel;
  readonly tag: number;
  readonly slot: number;
  readonly recordsBytes: number;
}

/** Cells from `from` up to `to` of one array. */
type Span = { readonly array: number; readonly from: number; readonly to: number };

/**
 * What an NF's registers hold, kept in memory. It first reads the pages that have ever been used, and then only those
 * whose dirty flags the program has raised. A flag is cleared before its page is read, so no write is missed. Its calls
 * must not overlap.
 */
export class ShadowRegisters {
  readonly log: RegisterLog;
  readonly #arrays: RegisterShape[];
  /** The number of pages in all of the registers, through which the flags count. */
  readonly #pages: number;
  /** The pages whose used flags are raised. */
  #used = new Set<number>();
  /** False until the first reading, and after a call that failed with flags cleared or cells half written. */
  #isKnown = false;

  constructor(
    private readonly address: Address,
    registers: readonly RegisterShape[],
  ) {
    this.log = new RegisterLog(registers);
    this.#arrays = arraysOf(registers);
    this.#pages = this.#shape(DIRTY_ARRAY).size / 2;
  }

  /** Reads what has changed, and returns how many pages that was. The image is exact if the NF was stopped meanwhile. */
  async refresh(): Promise<number> {
    const [wasKnown, pages] = [this.#isKnown, this.#pages];
    this.#isKnown = false;
    const records = await this.#readAll(slices({ array: DIRTY_ARRAY, from: 0, to: wasKnown ? pages : 2 * pages }));
    const raised = decodeCells(this.#shape(DIRTY_ARRAY), Buffer.concat(records)).map(({ index }) => index);
    const dirty = raised.filter((flag) => flag < pages);
    if (!wasKnown) this.#used = new Set(raised.slice(dirty.length).map((flag) => flag - pages));
    await this.#markUsed(dirty);
    await this.#setFlags(dirty, 0n);

    const changed = wasKnown ? dirty : [...this.#used].sort((a, b) => a - b);
    const spans = this.#spansOf(changed).flatMap(slices);
    const contents = await this.#readAll(spans);
    for (const [at, { array, from, to }] of spans.entries()) {
      const shape = this.#shape(array);
      const read = splitIntoPages(shape, contents[at] ?? Buffer.alloc(0));
      for (let page = from / PAGE_CELLS; page * PAGE_CELLS < to; page++)
        this.log.setPage(shape.name, page, read.get(page));
    }
    this.#isKnown = true;
    return changed.length;
  }

  /** Refreshes while the NF runs, until little is left to read once it is stopped. */
  async catchUp(): Promise<void> {
    for (let round = 0, last = Number.POSITIVE_INFINITY; round < MAX_ROUNDS; round++) {
      const changed = await this.refresh();
      if (changed <= FEW_PAGES || changed >= last) return;
      last = changed;
    }
  }

  /** Makes the registers equal to `wanted`, in which one that is missing is all zeros. The NF must be stopped. */
  async load(wanted: Image): Promise<void> {
    await this.refresh();
    this.#isKnown = false;
    let firstPage = 0;
    for (const [array, shape] of this.#arrays.entries()) {
      if (array === DIRTY_ARRAY) continue;
      const [held, pages] = [this.log.image.get(shape.name)?.pages, wanted.get(shape.name)?.pages];
      const numbers = new Set([...(held?.keys() ?? []), ...(pages?.keys() ?? [])]);
      const records = [...numbers].flatMap((page) => pageDifference(shape, held?.get(page), pages?.get(page)));
      await this.#markUsed([...numbers].map((page) => firstPage + page));
      await this.#write(array, Buffer.concat(records));
      firstPage += pageCount(shape);
      for (const page of numbers) this.log.setPage(shape.name, page, pages?.get(page));
    }
    this.#isKnown = true;
  }

  async #markUsed(pages: readonly number[]): Promise<void> {
    const fresh = pages.filter((page) => !this.#used.has(page));
    await this.#setFlags(
      fresh.map((page) => this.#pages + page),
      1n,
    );
    for (const page of fresh) this.#used.add(page);
  }

  #setFlags(flags: readonly number[], value: bigint): Promise<void> {
    const cells = flags.map((index) => ({ index, value }));
    return this.#write(DIRTY_ARRAY, encodeCells(this.#shape(DIRTY_ARRAY), cells));
  }

  #shape(array: number): RegisterShape {
    const shape = this.#arrays[array];
    if (!shape) throw new Error(`there is no array ${array}`);
    return shape;
  }

  /** The flags number the pages of all registers in turn. Pages that follow each other are read together. */
  #spansOf(dirty: readonly number[]): Span[] {
    const spans: Span[] = [];
    let [array, firstPage] = [DIRTY_ARRAY + 1, 0];
    for (const flag of dirty) {
      while (flag >= firstPage + pageCount(this.#shape(array))) firstPage += pageCount(this.#shape(array++));
      const from = (flag - firstPage) * PAGE_CELLS;
      const to = Math.min(from + PAGE_CELLS, this.#shape(array).size);
      const last = spans.at(-1);
      if (last?.array === array && last.to === from) spans[spans.length - 1] = { ...last, to };
      else spans.push({ array, from, to });
    }
    return spans;
  }

  #readAll(spans: readonly Span[]): Promise<Buffer[]> {
    return pMap(spans, (span) => this.#read(span), { concurrency: COMMANDS_AT_ONCE });
  }

  async #read({ array, from, to }: Span): Promise<Buffer> {
    const { channel, tag, slot, recordsBytes } = this.address;
    const parts: Buffer[] = [];
    for (let index = from; index < to; ) {
      const command = { op: Op.READ, tag, slot, array, index, end: to };
      const { fields, records } = await channel.run(command, Buffer.alloc(recordsBytes));
      if (fields.index <= index) throw invalid(`register ${this.#shape(array).name} cannot be read`);
      parts.push(records.subarray(recordsBytes - fields.count * recordBytes(this.#shape(array)), recordsBytes));
      index = fields.index;
    }
    return Buffer.concat(parts);
  }

  async #write(array: number, records: Buffer): Promise<void> {
    const { channel, tag, slot, recordsBytes } = this.address;
    const step = recordBytes(this.#shape(array));
    const perCommand = Math.floor(recordsBytes / step) * step;
    const starts = Array.from({ length: Math.ceil(records.length / perCommand) }, (_, at) => at * perCommand);
    const send = (start: number): Promise<unknown> => {
      const some = records.subarray(start, start + perCommand);
      const padded = Buffer.concat([Buffer.alloc(recordsBytes - some.length), some]);
      return channel.run({ op: Op.WRITE, tag, slot, array, count: some.length / step }, padded);
    };
    await pMap(starts, send, { concurrency: COMMANDS_AT_ONCE });
  }
}

function slices({ array, from, to }: Span): Span[] {
  return Array.from({ length: Math.ceil((to - from) / CELLS_PER_READ) }, (_, at) => ({
    array,
    from: from + at * CELLS_PER_READ,
    to: Math.min(to, from + (at + 1) * CELLS_PER_READ),
  }));
}
