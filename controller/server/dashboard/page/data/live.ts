import { ConnectError } from "@connectrpc/connect";
import type { Count, LiveEntry, LiveState } from "../../../../../p4/entries/live-state.ts";
import { matchText } from "../../../../../p4/entries/live-text.ts";
import type { FlowRule } from "../../../../../resources/flow-rule.ts";
import type { NetworkFunction } from "../../../../../resources/network-function.ts";
import type { Inspection } from "../../../api/inspect.ts";
import type { Feed } from "./feed.ts";
import { History } from "./history.ts";
import { excerptsOf, type RegisterExcerpt } from "./registers.ts";

/** The most that is fetched of one table, counter or register. */
const MAX_ROWS = 50;
/** An agent does nothing else to its switch while it reads, so an NF with more than this is not read over and over. */
const MAX_POLLED_ENTITIES = 2000;
const MAX_POLLED_CELLS = 20_000;
/** A read that fails only after this long has timed out, which the largest tables do, so it is not repeated either. */
const TIMED_OUT_MS = 9000;
/** Registers are read less often than the rest, since on BMv2 a read takes passes through the pipeline. */
export const REGISTERS_MS = 10_000;

export type Subject = NetworkFunction | FlowRule;

/** What the switches said of an NF or a rule. A part that could not be had is the reason why. */
export interface Reading {
  readonly inspection: Inspection | string;
  readonly registers: readonly RegisterExcerpt[] | string;
  /** When it was asked for, in ms since 1970. */
  readonly atMs: number;
  /** Whether it is too costly to be read again unless the user asks. */
  readonly isPaused: boolean;
  /** Its counters' readings since it was chosen, under the keys of `countsIn`. */
  readonly history: History;
}

export const entryKey = (entry: LiveEntry): string => `entry ${entry.table} ${entry.priority} ${matchText(entry)}`;
export const cellKey = ({ counter, index }: LiveState["counters"][number]): string => `cell ${counter} ${index}`;
export const lossKey = (loss: string): string => `loss ${loss}`;

function countsIn({ traffic, entries = [], counters = [], losses = {} }: Inspection): (readonly [string, Count])[] {
  const ofRule = traffic && {
    forwarded: traffic,
    dropped: { packets: traffic.droppedPackets, bytes: traffic.droppedBytes },
  };
  return [
    ...Object.entries(ofRule ?? {}),
    ...counters.map((cell) => [cellKey(cell), cell] as const),
    ...entries.flatMap(({ packets, bytes = 0, ...entry }) =>
      packets === undefined ? [] : [[entryKey(entry), { packets, bytes }] as const],
    ),
    ...Object.entries(losses).map(([loss, packets]) => [lossKey(loss), { packets, bytes: 0 }] as const),
  ];
}

interface Watched {
  readonly uid: string;
  readonly history: History;
  isReading: boolean;
  reading?: Reading;
  /** The last read of its registers that succeeded, at a time of `performance.now()`. */
  registers?: { readonly excerpts: readonly RegisterExcerpt[]; readonly atMs: number } | undefined;
}

/** Keeps the latest reading of the one NF or rule that the user is looking at. */
export class LiveReader {
  #watched: Watched | undefined;

  constructor(private readonly feed: Feed) {}

  latest({ metadata }: Subject): Reading | undefined {
    return this.#watched?.uid === metadata.uid ? this.#watched.reading : undefined;
  }

  /** Reads `subject`, and forgets any other. One that is paused is read only if the user `hasAsked`. */
  async read(subject: Subject | undefined, hasAsked = false): Promise<void> {
    const uid = subject?.metadata.uid;
    if (uid !== this.#watched?.uid)
      this.#watched = uid === undefined ? undefined : { uid, history: new History(), isReading: false };
    const watched = this.#watched;
    if (!subject || !watched || watched.isReading || (watched.reading?.isPaused && !hasAsked)) return;

    watched.isReading = true;
    if (hasAsked) watched.registers = undefined;
    const [askedMs, atMs] = [performance.now(), Date.now()];
    const whyNot = (error: unknown): string => ConnectError.from(error).rawMessage;
    const [inspection, registers] = await Promise.all([
      this.#inspect(subject).catch(whyNot),
      subject.kind === "NetworkFunction" ? this.#registers(subject, watched).catch(whyNot) : [],
    ]);
    const { history } = watched;
    if (typeof inspection !== "string") history.recordCounts(askedMs, countsIn(inspection));
    const hasTimedOut =
      [inspection, registers].some((part) => typeof part === "string") && performance.now() - askedMs > TIMED_OUT_MS;
    const isPaused = subject.kind === "NetworkFunction" && (hasTimedOut || isLarge(inspection, registers));
    watched.reading = { inspection, registers, history, atMs, isPaused };
    watched.isReading = false;
  }

  async #inspect(subject: Subject): Promise<Reading["inspection"]> {
    const inspection = await this.feed.inspect(subject, MAX_ROWS);
    return inspection?.error ?? inspection ?? "This token may not read them.";
  }

  async #registers(nf: NetworkFunction, watched: Watched): Promise<Reading["registers"]> {
    const atMs = performance.now();
    if (watched.registers && atMs - watched.registers.atMs < REGISTERS_MS) return watched.registers.excerpts;
    const answer = await this.feed.registers(nf);
    if (!answer) return "This token may not read them.";
    if (answer.error) return answer.error;
    watched.registers = { excerpts: excerptsOf(answer, MAX_ROWS), atMs };
    return watched.registers.excerpts;
  }
}

function isLarge(inspection: Reading["inspection"], registers: Reading["registers"]): boolean {
  const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0);
  const { tables = {}, counters = {} } = (typeof inspection === "string" ? undefined : inspection.totals) ?? {};
  const excerpts = typeof registers === "string" ? [] : registers;
  return (
    sum([...Object.values(tables), ...Object.values(counters)]) > MAX_POLLED_ENTITIES ||
    sum(excerpts.map(({ nonZero }) => nonZero)) > MAX_POLLED_CELLS ||
    excerpts.some(({ isWhole }) => !isWhole)
  );
}
