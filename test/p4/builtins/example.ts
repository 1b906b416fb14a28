import { expect } from "vitest";
import { packagePath } from "../../../base/package-path.ts";
import { loadManifests } from "../../../input/manifests.ts";
import { startFleet } from "../../support/live-fleet.ts";
import { config, endpoint } from "../../support/manifests.ts";
import { H1, H1_V6, H2, H2_V6, isAt, solicitation, whoHas } from "./packets.ts";

const PORTS = { h1: "s1:1", h2: "s1:2" };
const PROBE_ETHER_TYPE = 0x88b5;
const OTHER = { h1: "h2", h2: "h1" };

/**
 * Applies examples/library/NAME.yaml between h1 and h2, on one switch. Every frame that comes out must be the
 * next one that the test expects, so one that should have been dropped fails the step after it, at the latest.
 * The manifests in `before` are applied first, and `spec` adds to the example's function.
 */
export async function startExample(kind, name, { before = [], spec = {} } = {}) {
  const fleet = await startFleet(kind, { switches: { s1: {} } });
  const { manifests } = await loadManifests([packagePath("examples", "library", `${name}.yaml`)]);
  Object.assign(manifests.find((each) => each.kind === "ServiceGraph").spec.functions.nf, spec);
  await fleet.apply(endpoint("h1", PORTS.h1), endpoint("h2", PORTS.h2), before);
  await fleet.apply(manifests);
  const nf = (await fleet.list("NetworkFunction")).find(({ metadata }) => metadata.name.startsWith(name));
  const tables = manifests.find((each) => each.kind === "NetworkFunctionConfig")?.spec.tables;
  const inspect = () => fleet.inspect("NetworkFunction", nf.metadata.name);
  const arrived = [];
  const waiting = () => {
    arrived.push(...fleet.frames.splice(0).filter(({ frame }) => frame.readUInt16BE(12) !== PROBE_ETHER_TYPE));
    return arrived;
  };

  const example = {
    fleet,
    name: nf.metadata.name,
    tables,
    send: (from, frame) => fleet.send(PORTS[from], frame),
    /** Sends a frame, and returns the next one to come out, which must be at `to`. */
    async cross(from, frame, to = OTHER[from]) {
      example.send(from, frame);
      await expect.poll(() => waiting().length, { interval: 1 }).toBeGreaterThan(0);
      const next = arrived.shift();
      expect(next.port).toBe(PORTS[to]);
      return next.frame;
    },
    async expectPass(from, frame, expected = frame, to = OTHER[from]) {
      expect((await example.cross(from, frame, to)).toString("hex")).toBe(expected.toString("hex"));
    },
    expectAnswer: (from, frame, expected) => example.expectPass(from, frame, expected, from),
    /** The frames must all be dropped, and counted under `reason`. */
    async expectDrop(from, reason, ...frames) {
      const before = await example.packets(reason);
      for (const frame of frames) example.send(from, frame);
      await expect.poll(() => example.packets(reason)).toBe(before + frames.length);
      expect(waiting()).toEqual([]);
    },
    async expectDiscovery() {
      await example.expectPass("h1", whoHas(H1, H2));
      await example.expectPass("h2", isAt(H2, H1));
      await example.expectPass("h2", whoHas(H2, H1));
      await example.expectPass("h1", solicitation(H1_V6, H2_V6));
      await example.expectPass("h2", solicitation(H2_V6, H1_V6));
    },
    entries: async (table) => (await inspect()).entries.filter((entry) => entry.table === table && entry.match),
    /** The packets in each cell that has any, by counter and index. */
    async counters() {
      const all = {};
      for (const { counter, index, packets } of (await inspect()).counters) {
        if (packets > 0) all[counter] = { ...all[counter], [index]: packets };
      }
      return all;
    },
    packets: async (counter) =>
      Object.values((await example.counters())[counter] ?? {}).reduce((sum, packets) => sum + packets, 0),
    configure: (replacement) => fleet.apply(config(name, { tables: replacement })),
  };
  return example;
}

/** A `timeouts` table under which only the named stages expire, and do so at once. */
export function expiring(...stages) {
  const all = ["opening", "tcpEstablished", "otherEstablished", "closed"];
  const parameters = Object.fromEntries(all.map((stage) => [stage, stages.includes(stage) ? 0 : 3600]));
  return { timeouts: { defaultAction: { name: "expire_after", parameters } } };
}
