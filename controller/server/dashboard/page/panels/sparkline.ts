import { HISTORY_MS, type Point, runsOf } from "../data/history.ts";
import { type Content, h } from "../dom.ts";

const [WIDTH, HEIGHT] = [120, 22];

function svg(tag: string, attributes: Record<string, string>, ...children: Element[]): Element {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** A rate's history from zero to its peak, with the latest reading at the right. A time with no reading is left blank. */
export function sparkline(points: readonly Point[], format: (value: number) => string, caption?: Content): Content {
  const runs = runsOf(points);
  const [peak, endMs] = [Math.max(0, ...runs.flat().map(({ value }) => value)), points.at(-1)?.atMs ?? 0];
  if (peak === 0) return undefined;
  const xOf = (atMs: number): string => (WIDTH * (1 - (endMs - atMs) / HISTORY_MS)).toFixed(1);
  const lines = runs.flatMap((run) => {
    const places = run.map(({ atMs, value }) => `${xOf(atMs)},${(HEIGHT * (1 - value / peak)).toFixed(1)}`);
    const feet = [run.at(-1), run[0]].map((point) => `${xOf(point?.atMs ?? 0)},${HEIGHT}`);
    return [
      svg("polygon", { points: [...places, ...feet].join(" ") }),
      // The first place is given twice, so that a lone reading is drawn as a dot.
      svg("polyline", { points: [places[0], ...places].join(" ") }),
    ];
  });
  const label = `The last ${HISTORY_MS / 60_000} minutes`;
  const chart = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label }, ...lines);
  const row = h("div.history", chart, h("div", caption, h("div.muted", `peak ${format(peak)}`)));
  row.title = label;
  return row;
}
