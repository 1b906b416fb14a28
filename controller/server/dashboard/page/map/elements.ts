import type { ElementDefinition, Position } from "cytoscape";
import { groupBy } from "../../../../../base/group-by.ts";
import { qualified, type Resource } from "../../../../../resources/resource.ts";
import { loadOf, type MapLink, type MapTarget, type Network, stateOf } from "../data/network.ts";
import { withoutHash } from "../data/snapshot.ts";
import { formatRate, toneOf } from "../format.ts";
import type { Positions } from "./layout.ts";
import type { Spotlight } from "./spotlight.ts";
import { apart } from "./untangle.ts";

const NEAR = { width: 136, head: 28, row: 21, maxRows: 4, maxLetters: 18 };
const FAR = { width: 146, height: 72, pip: 18, maxPips: 8, maxLetters: 12 };
const MAX_ENDPOINTS = 5;
/** Probes alone put up to this on a link that has a detour, and that carries those of a few others. */
const PROBES_MBPS = 0.05;

/** What the map is drawn from. From far away a target shows its name and a pip for each NF, and links no text. */
export interface View {
  readonly network: Network;
  readonly positions: Positions;
  readonly spotlight: Spotlight;
  readonly isFar: boolean;
}

const targetId = (name: string): string => `target ${name}`;

/** Shortens a name by cutting out its middle, since names usually differ at an end. */
const clip = (text: string, max: number): string =>
  text.length <= max ? text : `${text.slice(0, max - 6)}…${text.slice(-5)}`;

/** Nodes come before the edges that need them. `kind` and `name` in an element's data are what a tap chooses. */
export function elementsOf(view: View): ElementDefinition[] {
  const links = [...view.network.links.values()];
  const edges = links.flatMap(({ ends: [a, b] }) => [
    { from: a.target, to: b.target },
    { from: b.target, to: a.target },
  ]);
  const neighbours = groupBy(edges, ({ from }) => from);
  const places = [...view.positions.values()];
  const nodes = [...view.network.targets.values()].flatMap((target) => {
    const at = view.positions.get(target.name) ?? { x: 0, y: 0 };
    const around = neighbours.get(target.name)?.flatMap(({ to }) => view.positions.get(to) ?? []) ?? [];
    const close = target.endpoints.length > 0 ? places.filter((other) => other !== at && apart(other, at) < 2) : [];
    return [...card(target, at, view), ...endpoints(target, at, [...around, ...close], view)];
  });
  return [...nodes, ...links.map((link) => edge(link, view))];
}

function classesOf({ spotlight, isFar }: View, isLit: boolean, ...own: string[]): string {
  const light = isLit ? "lit" : spotlight.dims ? "dim" : "";
  return [...own, isFar ? "far" : "near", light].filter(Boolean).join(" ");
}

const isLit = ({ metadata }: Resource, { spotlight }: View): boolean => spotlight.members.has(qualified(metadata));

const litFirst = <R extends Resource>(resources: readonly R[], view: View): R[] =>
  resources.toSorted((a, b) => Number(isLit(b, view)) - Number(isLit(a, view)));

function card({ name, resource, functions, others }: MapTarget, at: Position, view: View): ElementDefinition[] {
  const { isFar, spotlight } = view;
  const max = isFar ? FAR.maxPips : NEAR.maxRows;
  const hasRest = functions.length > max || others > 0;
  const shown = litFirst(functions, view).slice(0, hasRest ? max - 1 : max);
  const rows = shown.length + Number(hasRest);
  const height = isFar ? FAR.height : NEAR.head + (rows > 0 ? rows * NEAR.row + 5 : 4);
  const place = (row: number): Position =>
    isFar
      ? { x: at.x + (row - (rows - 1) / 2) * FAR.pip, y: at.y + 22 }
      : { x: at.x, y: at.y - height / 2 + NEAR.head + (row + 0.5) * NEAR.row };
  const isOn = spotlight.targets.has(name);
  const state = resource ? stateOf(resource) : "Ready";
  const label = clip(name, (isFar ? FAR : NEAR).maxLetters);
  const box = {
    data: {
      id: targetId(name),
      kind: "P4Target",
      name,
      label,
      width: (isFar ? FAR : NEAR).width,
      height,
      fontSize: isFar ? Math.min(38, 236 / label.length) : 13,
      labelShift: rows === 0 ? 0 : isFar ? -9 : 15 - height / 2,
    },
    position: at,
    classes: classesOf(view, isOn, "target", state === "Ready" ? "" : toneOf(state)),
  };
  const pills = shown.map((nf, row) => ({
    data: {
      id: `nf ${qualified(nf.metadata)}`,
      kind: isFar ? "P4Target" : nf.kind,
      name: isFar ? name : qualified(nf.metadata),
      label: clip(withoutHash(nf), NEAR.maxLetters + 1),
    },
    position: place(row),
    classes: classesOf(
      view,
      isLit(nf, view),
      "nf",
      nf.status.standby ? "standby" : toneOf(nf.status.phase),
      isOn ? "inside" : "",
    ),
  }));
  const rest = {
    data: { id: `more ${name}`, kind: "P4Target", name, label: restLabel(functions.length - shown.length, others) },
    position: place(shown.length),
    classes: classesOf(view, false, "nf", "idle", isOn ? "inside" : ""),
  };
  return [box, ...pills, ...(hasRest ? [rest] : [])];
}

const restLabel = (hidden: number, others: number): string =>
  hidden > 0 ? `and ${hidden + others} more` : `${others} in other namespaces`;

/** A target's Endpoints fan out on the side that has the fewest links and other targets. */
function endpoints(target: MapTarget, at: Position, neighbours: Position[], view: View): ElementDefinition[] {
  const all = litFirst(target.endpoints, view)
    .filter((each) => !view.isFar || isLit(each, view))
    .map((each) => ({ key: qualified(each.metadata), text: each.metadata.name, isOn: isLit(each, view) }));
  const rest = { key: `more ${target.name}`, text: `${all.length - MAX_ENDPOINTS + 1} more`, isOn: false };
  const shown = all.length > MAX_ENDPOINTS ? [...all.slice(0, MAX_ENDPOINTS - 1), rest] : all;
  const angles = neighbours.map(({ x, y }) => Math.atan2(y - at.y, x - at.x)).sort((a, b) => a - b);
  const gaps = angles.map((from, index) => ({
    from,
    size: (angles[index + 1] ?? (angles[0] ?? 0) + 2 * Math.PI) - from,
  }));
  const { from, size } = gaps.sort((a, b) => b.size - a.size)[0] ?? { from: 0, size: 2 * Math.PI };
  return shown.flatMap(({ key, text, isOn }, index) => {
    const angle = from + size / 2 + (index - (shown.length - 1) / 2) * Math.min(0.7, size / (shown.length + 1));
    const id = `endpoint ${key}`;
    const label = clip(text, FAR.maxLetters);
    const reach = view.isFar ? 1.25 : 1;
    const data = { kind: "P4Target", name: target.name };
    return [
      {
        data: { ...data, id, label, width: (20 + 6.5 * label.length) * (view.isFar ? 2.4 : 1) },
        position: { x: at.x + Math.cos(angle) * 135 * reach, y: at.y + Math.sin(angle) * 85 * reach },
        classes: classesOf(view, isOn, "endpoint"),
      },
      {
        data: { ...data, id: `${id} on ${target.name}`, source: id, target: targetId(target.name) },
        classes: classesOf(view, isOn, "lead"),
      },
    ];
  });
}

function edge(link: MapLink, view: View): ElementDefinition {
  const { name, ends, mbps, resource } = link;
  const { bookedMbps, measuredMbps, share } = loadOf(link);
  const isDetoured = resource?.status.detour?.phase === "InUse";
  const isDown = resource?.status.phase === "Down" || isDetoured;
  const { isPartial } = view.network;
  const hasTraffic = measuredMbps > (isPartial ? 0 : PROBES_MBPS);
  const isUnknown = ends.some(({ whyUnknown }) => whyUnknown !== undefined);
  const tone = share >= 0.9 ? "full" : share >= 0.6 ? "busy" : bookedMbps > 0 || hasTraffic ? "light" : "idle";
  const about = isUnknown ? "at least " : ends.some(({ measured }) => measured?.isExact === false) ? "about " : "";
  const lines = [
    hasTraffic ? `${about}${formatRate(measuredMbps)} ${isPartial ? "sent" : "now"}` : isUnknown && "load unknown",
    bookedMbps > 0 && `${mbps ? `${Math.ceil((100 * bookedMbps) / mbps - 1e-6)}%` : formatRate(bookedMbps)} booked`,
  ];
  const whose = isPartial && lines.some(Boolean) ? ["(yours)"] : [];
  const entries = view.spotlight.links.get(name);
  const [source, target] = [targetId(ends[0].target), targetId(ends[1].target)];
  const arrows = [entries?.includes(ends[0].target) ? "forth" : "", entries?.includes(ends[1].target) ? "back" : ""];
  return {
    data: {
      id: `link ${name} ${source} ${target}`,
      kind: "Link",
      name,
      source,
      target,
      label: isDetoured ? "on its detour" : isDown ? "down" : [...lines.filter(Boolean), ...whose].join("\n"),
      width: ((tone === "idle" ? 1.5 : 2.5) + 3 * Math.min(1, share)) * (view.isFar ? 2.4 : 1),
    },
    classes: classesOf(
      view,
      entries !== undefined,
      "link",
      isDown ? "down" : tone,
      isUnknown ? "unknown" : "",
      ...arrows,
    ),
  };
}
