import type { Lease } from "../../../../../resources/lease.ts";
import { choiceOf, type Snapshot } from "../data/snapshot.ts";
import { atMost, type Content, h, linkTo, linkToResource } from "../dom.ts";
import { counted, toneOf } from "../format.ts";
import { refused } from "./overview.ts";

const MAX_LEASES = 100;
const MAX_TICKS = 5;
const MINUTE_MS = 60_000;
const DAY_MS = 1440 * MINUTE_MS;
const STEPS_MS = [1, 2, 5, 15, 30, 60, 120, 180, 360, 720].map((minutes) => minutes * MINUTE_MS);

/** The calendar reaches no further than this many times the way to the nearest end, unless that is under a day. */
const MAX_REACH = 20;

/** The time that the calendar covers: what is to come, less what is far off, and enough of the past to show where now is. */
function spanOf(windows: readonly { start: number; end: number }[], nowMs: number) {
  const ends = windows.map(({ end }) => end).filter((end) => end > nowMs);
  const horizon = nowMs + Math.max(DAY_MS, MAX_REACH * (Math.min(...ends) - nowMs));
  const last = Math.max(nowMs + 5 * MINUTE_MS, ...ends.filter((end) => end <= horizon));
  const first = Math.max(nowMs - (last - nowMs) / 4, Math.min(nowMs, ...windows.map(({ start }) => start)));
  const roughMs = (last - first) / MAX_TICKS;
  const stepMs = STEPS_MS.find((step) => step >= roughMs) ?? Math.ceil(roughMs / DAY_MS) * DAY_MS;
  const [from, to] = [first - (last - first) / 40, last + (last - first) / 40];
  const ticks: number[] = [];
  for (let tick = Math.ceil(first / stepMs) * stepMs; tick <= last; tick += stepMs) ticks.push(tick);
  return { from, to, ticks };
}

function tickLabel(ms: number): string {
  const date = new Date(ms);
  if (ms % DAY_MS !== 0) return date.toISOString().slice(11, 16);
  return date.toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });
}

const dateLabel = (ms: number): string => new Date(ms).toISOString().slice(0, 16).replace("T", " ");

function holdings({ status: { allocations } }: Lease): string {
  const instances = allocations.reduce((sum, each) => sum + (each.instances ?? 0), 0);
  const targets = allocations.filter((each) => each.instances === undefined).length;
  return [targets && counted(targets, "target"), instances && counted(instances, "instance")]
    .filter(Boolean)
    .join(", ");
}

/** One row for each lease, in order of start. */
export function calendar({ Lease: leases }: Snapshot, nowMs: number): Content {
  const heading = h("h2", "Leases (UTC)");
  const windows = (leases ?? [])
    .flatMap((lease) => {
      const { times } = lease.status;
      return times ? [{ lease, times, start: Date.parse(times.start), end: Date.parse(times.end) }] : [];
    })
    .sort((a, b) => a.start - b.start);
  const { from, to, ticks } = spanOf(windows, nowMs);
  const inSpan = windows.filter(({ end }) => end > from);
  if (inSpan.length === 0) return [heading, leases ? h("p.muted", "Nothing is reserved.") : refused("leases")];

  const percent = (ms: number): number => (100 * (Math.min(Math.max(ms, from), to) - from)) / (to - from);
  const at = (ms: number, element: HTMLElement): HTMLElement => {
    element.style.left = `${percent(ms).toFixed(1)}%`;
    return element;
  };
  const axis = h(
    "li.lease",
    h("span"),
    h(
      "div.track",
      ticks.map((ms) => at(ms, h("span.tick", tickLabel(ms)))),
    ),
  );
  const rows = atMost("leases", MAX_LEASES, inSpan, ({ lease, times, start, end }) => {
    const { phase } = lease.status;
    if (start >= to)
      return h(
        "li.lease",
        linkToResource(lease),
        h("span.muted.later", `${holdings(lease)}, from ${dateLabel(start)} →`),
      );
    const bar = at(start, linkTo(lease.kind, choiceOf(lease).name, holdings(lease)));
    bar.classList.add("bar", phase === "Pending" ? "booked" : toneOf(phase));
    bar.style.width = `${(percent(end) - percent(start)).toFixed(1)}%`;
    bar.title = `${phase}: ${times.start} to ${times.end}`;
    return h("li.lease", linkToResource(lease), h("div.track", bar, at(nowMs, h("i.now"))));
  });
  return [heading, h("ul.calendar", axis, rows)];
}
