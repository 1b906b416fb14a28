import { expect, onTestFinished, test } from "vitest";
import { openSession } from "../../agent/p4runtime/session.ts";
import { startForwarder } from "../../cli/port-forward/forwarder.ts";
import { builtinProgram } from "../../p4/builtins.ts";
import { digestOf, packProgram } from "../../p4/program.ts";
import { entity, insert, remove, reshaped, wordsOf } from "../support/client-entities.ts";
import { frame } from "../support/frames.ts";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { chain, denyPort, deployment, endpoint, link, nf } from "../support/manifests.ts";
import { traceOn } from "../trace/agreement.ts";

const LONG = { timeout: 180_000 };
const FIREWALL = builtinProgram("builtin:firewall");
const { entry } = wordsOf(FIREWALL);
const deny = (dstPort: number) => entry("acl", { priority: 1, match: { protocol: 6, dstPort }, action: "deny" });
const firewall = (more = {}) => ({ p4File: "builtin:firewall", configRef: "acl", ...more });

async function start(kind, manifest, topology = undefined, links = []) {
  const fleet = await startFleet(kind, topology);
  await fleet.submit(links);
  await fleet.apply(
    endpoint("h1", "s1:1"),
    endpoint("h2", "s2:2"),
    denyPort("acl", 22),
    manifest,
    chain("h1", "fw", "h2"),
  );
  const name = manifest.kind === "NetworkFunction" ? "fw" : "deploy/fw";
  const forwarder = await startForwarder({ access: fleet.controller.admin, nf: name, namespace: "default", port: 0 });
  const session = await openSession({ address: forwarder.address, deviceId: 0n, silenceMs: 60_000 });
  onTestFinished(() => {
    session.close();
    return forwarder.stop();
  });
  const functions = () => fleet.list("NetworkFunction");
  await expect.poll(async () => (await functions())[0].status.written).toBe(true);
  return Object.assign(fleet, {
    session,
    functions,
    places: async () => (await functions()).map(({ status }) => status.placement?.target),
    plan: async (manifest) => {
      const request = { resources: [JSON.stringify(manifest)], programs: fleet.programs, dryRun: true };
      return JSON.parse((await fleet.client.apply(request)).plan);
    },
    /** The ports that the switch denies, for each of an NF's writers. */
    async denied(name: string) {
      const { entries } = await fleet.inspect("NetworkFunction", name);
      const of = (writer: string) =>
        entries
          .filter(({ match, writtenBy }) => match && writtenBy === writer)
          .map(({ match }) => Number(match.dstPort));
      return { config: of("config"), client: of("client").sort((a, b) => a - b) };
    },
  });
}

onEverySwitch("what a client wrote to an NF with no registers", (kind) => {
  test("goes with its counters between Shared and Dedicated targets, while the client writes on", LONG, async () => {
    const declared = [1, 2].map((end) => [`s${end}:12`, `d1:${end}`]);
    const fleet = await start(
      kind,
      nf("fw", firewall({ targetName: "s1" })),
      { switches: { s1: {}, s2: {}, d1: { mode: "dedicated" } }, cables: [["s1:11", "s2:11"], ...declared] },
      declared.map(([a, b], at) => link(`cable-${at}`, a, b)),
    );
    const { session } = fleet;
    expect(await session.write(insert(deny(23)))).toEqual([]);
    expect((await traceOn(fleet.client, "h1", { tpDst: 23 })).verdict).toMatch(/^dropped at fw: an entry/);
    expect((await traceOn(fleet.client, "h1", { tpDst: 24 })).verdict).toMatch(/^delivered/);
    const hits = async () => {
      const query = entity("directCounterEntry", { tableEntry: deny(23).entity.value });
      const [{ entity: found }] = await session.read([query]);
      return found.value.data;
    };

    let last = 1000;
    for (const target of ["s2", "d1", "s1"]) {
      await fleet.expectDrop("s1:1", frame({ dstPort: 23 }), async () => Number((await hits()).packetCount));
      const moved = nf("fw", firewall({ targetName: target }));
      expect(await fleet.plan(moved)).toMatchObject({ transfers: [{ target }], stateLosses: [] });
      let hasMoved = false;
      const move = fleet
        .apply(moved)
        .then(() => expect.poll(fleet.places).toEqual([target]))
        .finally(() => {
          hasMoved = true;
        });
      // Only the last entry is kept, so that a write or a delete which is lost or repeated is refused, or left over.
      await session.write(insert(deny(++last)));
      while (!hasMoved) expect(await session.write([...remove(deny(last)), ...insert(deny(++last))])).toEqual([]);
      await move;
      expect(await fleet.denied("fw")).toEqual({ config: [22], client: [23, last] });
      await session.write(remove(deny(last)));
    }
    expect(await hits()).toMatchObject({ packetCount: 3n, byteCount: 300n });
    expect([await fleet.resets(), session.ended.aborted]).toEqual([[], false]);
    expect((await fleet.cli(["entries", "fw"])).stdout).toMatch(/WRITTEN BY\n(.*(config|client|program)\n){3}$/);

    const dropping = nf("fw", firewall({ targetName: "s2", carryState: false }));
    expect((await fleet.plan(dropping)).stateLosses).toMatchObject([{ name: "fw" }]);
    await fleet.apply(dropping);
    expect(await fleet.denied("fw")).toEqual({ config: [22], client: [] });
    expect(await fleet.resets()).toEqual(["its client-written entries are cleared, because it moved to s2"]);
    await expect.poll(() => session.ended.aborted).toBe(true);
  });

  test("outlasts rolling updates as far as it fits, and is copied to a new replica", LONG, async () => {
    const fleet = await start(kind, deployment("fw", 1, firewall()));
    await fleet.session.write(insert([23, 24, 25].map(deny)));
    const everywhere = async () =>
      Promise.all((await fleet.functions()).map(async ({ metadata }) => (await fleet.denied(metadata.name)).client));

    // The same table is in a program with registers, which are all that is lost on the way back.
    for (const p4File of ["builtin:stateful-firewall", "builtin:firewall"]) {
      await fleet.apply(deployment("fw", 1, firewall({ p4File })));
      await expect.poll(async () => (await fleet.functions()).length).toBe(1);
      expect(await everywhere()).toEqual([[23, 24, 25]]);
    }
    expect(await fleet.resets()).toEqual([expect.stringContaining("its new program drops them")]);

    const smaller = packProgram(reshaped(FIREWALL, { acl: { size: 3, id: 0x02000123 } }));
    fleet.programs.push(smaller);
    const next = firewall({ p4File: `smaller@${digestOf(smaller)}` });
    expect((await fleet.plan(deployment("fw", 1, next))).stateLosses).toMatchObject([
      { reason: expect.stringContaining("table acl") },
    ]);
    await fleet.apply(deployment("fw", 1, next));
    await expect.poll(async () => (await fleet.functions()).length).toBe(1);
    expect([await everywhere(), fleet.session.ended.aborted]).toEqual([[[23, 24]], false]);
    expect((await fleet.resets()).filter((message) => message.includes("1 of table acl"))).toHaveLength(1);

    await fleet.apply(deployment("fw", 2, next));
    expect(await everywhere()).toEqual([
      [23, 24],
      [23, 24],
    ]);
  });
});

onEverySwitch("a move of what a client wrote", (kind) => {
  test.each(["builtin:firewall", "builtin:stateful-firewall"])(
    "of %s is finished by agents that restart in the middle of it",
    LONG,
    async (p4File) => {
      const fleet = await start(kind, nf("fw", firewall({ p4File, targetName: "s2" })));
      const ports = Array.from({ length: 300 }, (_, at) => 1000 + at);
      expect(await fleet.session.write(insert(ports.map(deny)))).toEqual([]);

      // The source of the flows is away, so the heir has its copy and the rules cannot flip.
      await fleet.stopAgent("s1");
      await fleet.submit(nf("fw", firewall({ p4File, targetName: "s3" })));
      await fleet.until("NetworkFunction", "fw", "Transferring");
      await expect.poll(async () => (await fleet.denied("fw")).client.length, { interval: 200 }).toBe(ports.length);
      expect(await fleet.session.write(remove(deny(1000)))).toEqual([]);
      for (const name of ["s2", "s3"]) {
        await fleet.stopAgent(name);
        await fleet.startAgent(name);
      }
      expect(await fleet.session.write(remove(deny(1001)))).toEqual([]);
      await fleet.startAgent("s1");
      await expect.poll(fleet.places).toEqual(["s3"]);
      expect(await fleet.session.write(remove(deny(1002)))).toEqual([]);
      expect([await fleet.denied("fw"), await fleet.resets()]).toEqual([{ config: [22], client: ports.slice(3) }, []]);
    },
  );
});
