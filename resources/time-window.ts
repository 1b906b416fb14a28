import { invalid } from "../base/fleet-error.ts";

export const UTC = "UTC";

const MINUTE_MS = 60_000;
const DAY_MINUTES = 24 * 60;
const WEEK_MS = 7 * DAY_MINUTES * MINUTE_MS;

/** A part of every day, such as 20:00-08:00. Its start is included, and its end is not. */
export interface TimeWindow {
  readonly time: string;
  readonly timeZone: string;
}

const wrap = (minutes: number): number => ((minutes % DAY_MINUTES) + DAY_MINUTES) % DAY_MINUTES;

/** In minutes, the start from midnight. */
export function parseWindow(written: string): { start: number; length: number } {
  const [start, end, ...extra] = written.split(/[-–→]/).map((clock) => {
    const [, hours, minutes] = /^\s*(\d\d?):([0-5]\d)\s*$/.exec(clock) ?? [];
    const minute = Number(hours) * 60 + Number(minutes);
    return minute <= DAY_MINUTES ? minute : undefined;
  });
  if (start === undefined || end === undefined || extra.length > 0) {
    throw invalid(`${JSON.stringify(written)} is not a time of day; write one like 20:00-08:00`);
  }
  if (start === end) throw invalid(`${written} ends when it starts; for the whole day, write the condition all`);
  return { start: wrap(start), length: wrap(end - start) || DAY_MINUTES };
}

const formats = new Map<string, Intl.DateTimeFormat>();

/** How many minutes a zone's clocks are past UTC's at some time, less whole days. */
export function zoneOffset(timeZone: string, timeMs: number): number {
  const format = formats.get(timeZone) ?? clockFormat(timeZone);
  formats.set(timeZone, format);
  const [hours, minutes] = format.format(timeMs).split(":");
  return wrap(Number(hours) * 60 + Number(minutes) - Math.floor(timeMs / MINUTE_MS));
}

function clockFormat(timeZone: string): Intl.DateTimeFormat {
  try {
    return new Intl.DateTimeFormat("en-GB", { timeZone, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
  } catch {
    throw invalid(`${JSON.stringify(timeZone)} is not a time zone; write one like UTC or America/Los_Angeles`);
  }
}

/** Whether a window is open, and a later time before which that will not change. */
export function windowAt({ time, timeZone }: TimeWindow, nowMs: number): { isOpen: boolean; untilMs: number } {
  const { start, length } = parseWindow(time);
  const minute = Math.floor(nowMs / MINUTE_MS);
  const elapsed = wrap(minute + zoneOffset(timeZone, nowMs) - start);
  const isOpen = elapsed < length;
  // Clocks are put forward and back only on a quarter of an hour.
  const left = Math.min((isOpen ? length : DAY_MINUTES) - elapsed, 15 - (wrap(minute) % 15));
  return { isOpen, untilMs: (minute + left) * MINUTE_MS };
}

/** Whether two windows are ever open together in the coming year. Zones start summer time in different weeks. */
export function windowsOverlap(a: TimeWindow, b: TimeWindow, nowMs: number): boolean {
  const [first, second] = [parseWindow(a.time), parseWindow(b.time)];
  const weeks = a.timeZone === b.timeZone ? 1 : 53;
  return Array.from({ length: weeks }, (_, week) => nowMs + week * WEEK_MS).some((timeMs) => {
    const gap = second.start - zoneOffset(b.timeZone, timeMs) - (first.start - zoneOffset(a.timeZone, timeMs));
    return wrap(gap) < first.length || wrap(-gap) < second.length;
  });
}
