import type { ElementDefinition, Position } from "cytoscape";
import { qualified, type Resource } from "../../../../../resources/resource.ts";
import { type Cable, loadOf, type Network, type Site, stateOf } from "../data/network.ts";
import { groupBy } from "../data/snapshot.ts";
import { formatRate, toneOf } from "../format.ts";
import type { Positions } from "./layout.ts";
import type { Spotlight } from "./spotlight.ts";
import { apart } from "./untangle.ts";

const NEAR = { width: 136, head: 28, row: 21, mostRows: 4, mostLetters: 18 };
const FAR = { width: 146, height: 72, pip: 18, mostPips: 8, mostLetters: 12 };
const MAX_ENDPOINTS = 4;

/** What the map is drawn from. From far away a target shows its name and a pip for each NF, and links no text. */
export interface Scene {
  readonly network: Network;
  readonly positions: Positions;
  readonly spotlight: Spotlight;
  readonly isFar: boolean;
}

const siteId = (name: string): string => `target ${name}`;

/** Names that differ usually do so at an end. */
const clip = (text: string, most: number): string =>
  text.length <= most ? text : `${text.slice(0, most - 6)}…${text.slice(-5)}`;

/** A replica's name, less the hash of its template. */
const withoutHash = ({ metadata }: Resource): string =>
  metadata.ownerReferences?.length ? metadata.name.replace(/-[0-9a-f]+(-\d+)$/, "$1") : metadata.name;

/** Nodes come before the edges that need them. `kind` and `name` in an element's data are what a tap chooses. */
export function elementsOf(scene: Scene): ElementDefinition[] {
  const cables = [...scene.network.cables.values()];
  const ways = cables.flatMap(({ ends: [a, b] }) => [
    { from: a.target, to: b.target },
    { from: b.target, to: a.target },
  ]);
  const neighbours = groupBy(ways, ({ from }) => from);
  const places = [...scene.positions.values()];
  const sites = [...scene.network.sites.values()].flatMap((site) => {
    const at = scene.positions.get(site.name) ?? { x: 0, y: 0 };
    const around = neighbours.get(site.name)?.flatMap(({ to }) => scene.positions.get(to) ?? []) ?? [];
    const close = site.endpoints.length > 0 ? places.filter((other) => other !== at && apart(other, at) < 2) : [];
    return [...card(site, at, scene), ...endpoints(site, at, [...around, ...close], scene)];
  });
  return [...sites, ...cables.map((cable) => edge(cable, scene))];
}

function classesOf({ spotlight, isFar }: Scene, isLit: boolean, ...own: string[]): string {
  const light = isLit ? "lit" : spotlight.dims ? "dim" : "";
  return [...own, isFar ? "far" : "near", light].filter(Boolean).join(" ");
}

const isLit = ({ metadata }: Resource, { spotlight }: Scene): boolean => spotlight.members.has(qualified(metadata));

const litFirst = <R extends Resource>(resources: readonly R[], scene: Scene): R[] =>
  resources.toSorted((a, b) => Number(isLit(b, scene)) - Number(isLit(a, scene)));

function card({ name, resource, functions }: Site, at: Position, scene: Scene): ElementDefinition[] {
  const { isFar, spotlight } = scene;
  const most = isFar ? FAR.mostPips : NEAR.mostRows;
  const shown = litFirst(functions, scene).slice(0, functions.length > most && !isFar ? most - 1 : most);
  const rows = Math.min(functions.length, most);
  const height = isFar ? FAR.height : NEAR.head + (rows > 0 ? rows * NEAR.row + 5 : 4);
  const place = (row: number): Position =>
    isFar
      ? { x: at.x + (row - (rows - 1) / 2) * FAR.pip, y: at.y + 22 }
      : { x: at.x, y: at.y - height / 2 + NEAR.head + (row + 0.5) * NEAR.row };
  const isOn = spotlight.targets.has(name);
  const state = resource ? stateOf(resource) : "Ready";
  const label = clip(name, (isFar ? FAR : NEAR).mostLetters);
  const box = {
    data: {
      id: siteId(name),
      kind: "P4Target",
      name,
      label,
      width: (isFar ? FAR : NEAR).width,
      height,
      fontSize: isFar ? Math.min(38, 236 / label.length) : 13,
      labelShift: rows === 0 ? 0 : isFar ? -9 : 15 - height / 2,
    },
    position: at,
    classes: classesOf(scene, isOn, "target", state === "Ready" ? "" : toneOf(state)),
  };
  const pills = shown.map((nf, row) => ({
    data: {
      id: `nf ${qualified(nf.metadata)}`,
      kind: isFar ? "P4Target" : nf.kind,
      name: isFar ? name : qualified(nf.metadata),
      label: clip(withoutHash(nf), NEAR.mostLetters + 1),
    },
    position: place(row),
    classes: classesOf(scene, isLit(nf, scene), "nf", toneOf(nf.status.phase), isOn ? "inside" : ""),
  }));
  const rest = {
    data: { id: `more ${name}`, kind: "P4Target", name, label: `and ${functions.length - shown.length} more` },
    position: place(shown.length),
    classes: classesOf(scene, false, "nf", "idle", isOn ? "inside" : ""),
  };
  return [box, ...pills, ...(rows > shown.length ? [rest] : [])];
}

/** They fan out on the side of a target that has the fewest links and other targets. */
function endpoints(site: Site, at: Position, neighbours: Position[], scene: Scene): ElementDefinition[] {
  const shown = litFirst(site.endpoints, scene)
    .filter((each) => !scene.isFar || isLit(each, scene))
    .slice(0, MAX_ENDPOINTS);
  const angles = neighbours.map(({ x, y }) => Math.atan2(y - at.y, x - at.x)).sort((a, b) => a - b);
  const gaps = angles.map((from, index) => ({
    from,
    size: (angles[index + 1] ?? (angles[0] ?? 0) + 2 * Math.PI) - from,
  }));
  const { from, size } = gaps.sort((a, b) => b.size - a.size)[0] ?? { from: 0, size: 2 * Math.PI };
  return shown.flatMap((endpoint, index) => {
    const angle = from + size / 2 + (index - (shown.length - 1) / 2) * Math.min(0.7, size / (shown.length + 1));
    const id = `endpoint ${qualified(endpoint.metadata)}`;
    const label = clip(endpoint.metadata.name, FAR.mostLetters);
    const reach = scene.isFar ? 1.25 : 1;
    const data = { kind: "P4Target", name: site.name };
    const isOn = isLit(endpoint, scene);
    return [
      {
        data: { ...data, id, label, width: (20 + 6.5 * label.length) * (scene.isFar ? 2.4 : 1) },
        position: { x: at.x + Math.cos(angle) * 135 * reach, y: at.y + Math.sin(angle) * 85 * reach },
        classes: classesOf(scene, isOn, "endpoint"),
      },
      {
        data: { ...data, id: `${id} on ${site.name}`, source: id, target: siteId(site.name) },
        classes: classesOf(scene, isOn, "lead"),
      },
    ];
  });
}

function edge(cable: Cable, scene: Scene): ElementDefinition {
  const { name, ends, mbps, resource } = cable;
  const { bookedMbps, measuredMbps, share } = loadOf(cable);
  const isDown = resource?.status.phase === "Down";
  const tone = share >= 0.9 ? "full" : share >= 0.6 ? "busy" : bookedMbps + measuredMbps > 0 ? "light" : "idle";
  const about = ends.some(({ measured }) => measured?.isExact === false) ? "about " : "";
  const lines = [
    measuredMbps > 0 && `${about}${formatRate(measuredMbps)} now`,
    bookedMbps > 0 && `${mbps ? `${Math.ceil((100 * bookedMbps) / mbps - 1e-6)}%` : formatRate(bookedMbps)} booked`,
  ];
  const entries = scene.spotlight.cables.get(name);
  const [source, target] = [siteId(ends[0].target), siteId(ends[1].target)];
  const arrows = [entries?.includes(ends[0].target) ? "forth" : "", entries?.includes(ends[1].target) ? "back" : ""];
  return {
    data: {
      id: `link ${name} ${source} ${target}`,
      kind: "Link",
      name,
      source,
      target,
      label: isDown ? "down" : lines.filter(Boolean).join("\n"),
      width: ((tone === "idle" ? 1.5 : 2.5) + 3 * Math.min(1, share)) * (scene.isFar ? 2.4 : 1),
    },
    classes: classesOf(scene, entries !== undefined, "link", isDown ? "down" : tone, ...arrows),
  };
}
