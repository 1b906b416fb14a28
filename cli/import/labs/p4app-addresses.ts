import { invalid } from "../../../base/fleet-error.ts";
import { compareNames } from "./fields.ts";
import type { End, Network, Wire } from "./p4utils-network.ts";

/* The ports and addresses that p4-utils gives to a topology. Command files are written against them. */

export const STRATEGIES = ["l2", "l3", "mixed"] as const;
export type Strategy = (typeof STRATEGIES)[number];

/** The lowest number from 1 that `taken` lacks, which is then taken. */
export function takeFree(taken: Set<number>): number {
  let free = 1;
  while (taken.has(free)) free += 1;
  taken.add(free);
  return free;
}

/** Links sort by the names of their ends as written, with s2 before s10. */
const sorted = (wires: readonly Wire[]): Wire[] =>
  wires.toSorted(
    ({ ends: x }, { ends: y }) => compareNames(x[0].node, y[0].node) || compareNames(x[1].node, y[1].node),
  );

function setIn<K>(sets: Map<K, Set<number>>, key: K): Set<number> {
  const set = sets.get(key) ?? new Set();
  sets.set(key, set);
  return set;
}

export const assignPorts = (wires: readonly Wire[]): void => numberPorts(sorted(wires));

/** Gives each end that has no port its node's lowest free one, in the order of `wires`. */
export function numberPorts(wires: readonly Wire[]): void {
  const taken = new Map<string, Set<number>>();
  const ends = wires.flatMap(({ ends }) => ends);
  for (const { node, port } of ends) if (port !== undefined) setIn(taken, node).add(port);
  for (const end of ends) end.port ??= takeFree(setIn(taken, end.node));
}

const dotted = (number: number): string => `${number >> 8}.${number & 0xff}`;

export const macOf = (side: 0 | 1, ip: string): string =>
  [0, side, ...ip.split(/[./]/, 4)].map((byte) => Number(byte).toString(16).padStart(2, "0")).join(":");

/** A host called hN is number N, and any other takes a free number. `id` is its switch's. */
const ADDRESSES: Record<Strategy, (id: number, host: number) => { ip: string; gateway?: string }> = {
  l2: (_, host) => ({ ip: `10.0.${dotted(host)}/16` }),
  mixed: (id, host) => ({ ip: `10.${dotted(id)}.${host}/24`, gateway: `10.${dotted(id)}.254` }),
  l3: (id, host) => ({ ip: `10.${id}.${host}.2/24`, gateway: `10.${id}.${host}.1` }),
};

/** A strategy overrides what the file says. With none, only what the file leaves out is filled in. */
export function assignAddresses(
  { hosts, wires }: Network,
  deviceIds: ReadonlyMap<string, number>,
  strategy: Strategy | undefined,
): void {
  const byName = new Map(hosts.map((host) => [host.name, host]));
  const access = (strategy ? wires : sorted(wires)).flatMap(({ ends: [a, b], where }) => {
    const [own, far] = byName.has(a.node) ? [a, b] : [b, a];
    const host = byName.get(own.node);
    return host ? [{ host, own, far, where, number: Number(/^h(\d+)$/.exec(own.node)?.[1] ?? Number.NaN) }] : [];
  });
  if (!strategy) {
    fillIn(access);
    return;
  }

  const taken = new Map<string, Set<number>>();
  const numbersAt = ({ node }: End): Set<number> => setIn(taken, strategy === "l2" ? "" : node);
  for (const { far, number } of access) numbersAt(far).add(number);
  for (const { host, own, far, where, number } of access) {
    if (number >= (strategy === "l2" ? 0xffff : 254)) {
      throw invalid(`${where}: ${host.name}'s number does not fit in a ${strategy} address; give it a lower one`);
    }
    const { ip, gateway } = ADDRESSES[strategy](
      deviceIds.get(far.node) ?? 0,
      Number.isNaN(number) ? takeFree(numbersAt(far)) : number,
    );
    Object.assign(own, { ip, mac: macOf(0, ip) });
    Object.assign(far, { ip: gateway ?? far.ip, mac: macOf(1, ip) });
    host.gateway = gateway ?? host.gateway;
  }
}

/** p4-utils draws these MACs at random, so no entry can depend on them. */
function fillIn(access: readonly { own: End; far: End }[]): void {
  const used = new Set(access.flatMap(({ own, far }) => [own, far]).map(({ ip }) => ip?.split("/")[0]));
  let last = 0;
  for (const [at, { own, far }] of access.entries()) {
    while (own.ip === undefined) {
      const ip = `10.0.${dotted(++last)}`;
      if (!used.has(ip)) own.ip = `${ip}/8`;
    }
    own.mac ??= macOf(0, `0.0.${dotted(at + 1)}`);
    far.mac ??= macOf(1, `0.0.${dotted(at + 1)}`);
  }
}
