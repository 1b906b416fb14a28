import { groupBy } from "../../../../../base/group-by.ts";
import type { Count, LiveEntry } from "../../../../../p4/entries/live-state.ts";
import { actionText, matchText } from "../../../../../p4/entries/live-text.ts";
import { meaningOf } from "../../../../../p4/fabric/losses.ts";
import { formatPacketRate } from "../../../../../resources/rate.ts";
import { DEFAULT_NAMESPACE } from "../../../../../resources/resource.ts";
import type { Inspection } from "../../../api/inspect.ts";
import type { History } from "../data/history.ts";
import { cellKey, entryKey, lossKey, REGISTERS_MS, type Reading, type Subject } from "../data/live.ts";
import type { RegisterExcerpt } from "../data/registers.ts";
import { atMost, badge, type Content, h } from "../dom.ts";
import { counted, formatRate } from "../format.ts";
import { sparkline } from "./sparkline.ts";

/** So many rows of a table, counter or register are shown before the user asks for the rest. */
const FIRST_ROWS = 4;
/** A reading is overdue at this age, since one is taken every two seconds. */
const STALE_MS = 8000;

/** The id of the button that reads a large NF again. */
export const READ_AGAIN = "read-again";

const muted = (...content: Content[]): Content => h("p.muted", content);
const section = (title: string, ...content: Content[]): Content => h("div.live", h("h2", title), content);

/** What the switches hold and have counted for an NF or a rule. */
export function liveDetails(subject: Subject, reading: Reading | undefined, nowMs: number): Content {
  if (!reading) return h("div.live", muted("Reading its switch…"));
  const { inspection, registers, history } = reading;
  if (subject.kind === "FlowRule") {
    const isFinal = subject.status.phase === "Expired";
    const content =
      typeof inspection === "string" ? muted(inspection) : traffic(inspection, isFinal ? undefined : history);
    return [!isFinal && age(reading, nowMs), section(isFinal ? "Final counters" : "Counters", content)];
  }
  const { name, namespace, uid } = subject.metadata;
  const scope = {
    uid,
    history: reading.isPaused ? undefined : history,
    nf: namespace === DEFAULT_NAMESPACE ? name : `${name} -n ${namespace}`,
  };
  return [
    age(reading, nowMs),
    typeof inspection === "string"
      ? section("Entries and counters", muted(inspection))
      : [section("Entries", tables(inspection, scope)), section("Counters", counters(inspection, scope))],
    typeof registers === "string"
      ? section("Registers", muted(registers))
      : registers.length > 0 &&
        section(
          reading.isPaused ? "Registers" : `Registers, every ${REGISTERS_MS / 1000} seconds`,
          registers.map((each) => register(each, scope)),
        ),
  ];
}

interface Scope {
  readonly uid: string;
  /** A reading that is not repeated has no rates. */
  readonly history: History | undefined;
  /** The NF as the commands name it. */
  readonly nf: string;
}

/** Says when a reading was taken, unless that was just now. */
function age({ atMs, isPaused }: Reading, nowMs: number): Content {
  if (!isPaused && nowMs - atMs < STALE_MS) return undefined;
  const when = `Read at ${new Date(atMs).toISOString().slice(11, 19)} UTC`;
  if (!isPaused) return h("div.live", badge("busy", when));
  const button = h("button.more", "Read again");
  button.id = READ_AGAIN;
  return h("div.live", muted(`${when}. It is too large or too slow to follow. `, button));
}

/** A count, with its rate and that rate's history if it has risen lately. Some counters count only packets, or only bytes. */
function count({ packets, bytes }: Count, key: string, history: History | undefined): Content {
  const totals = [(packets > 0 || bytes === 0) && counted(packets, "packet"), bytes > 0 && counted(bytes, "byte")];
  const rates = history?.ratesOf(key, bytes > 0 ? "bytes" : "packets") ?? [];
  const format = bytes > 0 ? (perSecond: number): string => formatRate((8 * perSecond) / 1e6) : formatPacketRate;
  const now = rates.at(-1)?.value;
  const caption = now !== undefined && h("div", `${format(now)} now`);
  return [h("span.muted.count", totals.filter(Boolean).join(", ")), sparkline(rates, format, caption)];
}

function traffic({ traffic: counts }: Inspection, history: History | undefined): Content {
  if (!counts) return undefined;
  const dropped = { packets: counts.droppedPackets, bytes: counts.droppedBytes };
  return h(
    "ul",
    h("li", "Forwarded ", count(counts, "forwarded", history)),
    h("li", "Dropped ", count(dropped, "dropped", history)),
  );
}

/** One table, counter or register. It has `total` rows, and says so if the page has fetched fewer. */
function excerpt(
  scope: Scope,
  command: string,
  name: string,
  size: string,
  total: number,
  rows: readonly Content[],
): Content {
  const list = atMost(`${scope.uid} ${command} ${name}`, FIRST_ROWS, rows, (row) => h("li", row));
  const rest = [`The page has only ${rows.length}. `, h("code", `p4fleet ${command} ${scope.nf}`), " lists all."];
  return [h("h3.row", h("span", name), h("span.muted", size)), h("ul", list), total > rows.length && muted(rest)];
}

function tables({ entries = [], totals }: Inspection, scope: Scope): Content {
  if (entries.length === 0) return muted("It has no table entries.");
  const row = (entry: LiveEntry): Content => {
    const { priority, packets, bytes = 0, writtenBy } = entry;
    const notes = [
      priority && `priority ${priority}`,
      writtenBy && (entry.match || writtenBy !== "program") && `from its ${writtenBy}`,
    ].filter(Boolean);
    return [
      h("code", `${matchText(entry)} → ${actionText(entry)}`),
      h(
        "div",
        notes.length > 0 && h("span.muted", notes.join(", "), packets !== undefined && "; "),
        packets !== undefined && count({ packets, bytes }, entryKey(entry), scope.history),
      ),
    ];
  };
  return [...groupBy(entries, ({ table }) => table)].map(([table, all]) => {
    const [matching, defaults] = [all.filter(({ match }) => match), all.filter(({ match }) => !match)];
    const total = totals?.tables[table] ?? matching.length;
    return [
      excerpt(scope, "entries", table, counted(total, "entry", "entries"), total, matching.map(row)),
      defaults.map((entry) => h("div.default", row(entry))),
    ];
  });
}

function counters({ entries = [], counters: cells = [], losses = {}, totals }: Inspection, scope: Scope): Content {
  const lost = Object.entries(losses).filter(([, packets]) => packets > 0);
  const hasDirect = entries.some(({ packets }) => packets !== undefined);
  if (cells.length + lost.length === 0) return muted(hasDirect ? "See its entries." : "Nothing has been counted.");
  return [
    [...groupBy(cells, ({ counter }) => counter)].map(([counter, own]) => {
      const total = totals?.counters[counter] ?? own.length;
      const rows = own.map((cell) => [h("code", `[${cell.index}]`), " ", count(cell, cellKey(cell), scope.history)]);
      return excerpt(scope, "counters", counter, `${counted(total, "cell")} not zero`, total, rows);
    }),
    lost.length > 0 && [
      h("h3", "Losses"),
      h(
        "ul",
        lost.map(([loss, packets]) =>
          h("li", `${meaningOf(loss)} `, count({ packets, bytes: 0 }, lossKey(loss), scope.history)),
        ),
      ),
    ],
  ];
}

function register({ name, size, cells, nonZero, isWhole }: RegisterExcerpt, scope: Scope): Content {
  const rows = cells.map(({ index, value }) => h("code", `[${index}] = ${value}`));
  const held = `${isWhole ? "" : "at least "}${nonZero.toLocaleString("en")} of ${counted(size, "cell")} not zero`;
  return excerpt(scope, "registers", name, held, isWhole ? nonZero : Number.POSITIVE_INFINITY, rows);
}
