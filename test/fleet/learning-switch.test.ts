import { spawn } from "node:child_process";
import { expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../base/package-path.ts";
import { startForwarder } from "../../cli/port-forward/forwarder.ts";
import { connectTo } from "../../client/rpc.ts";
import { waitUntilInEffect } from "../../client/waiting.ts";
import { loadManifests } from "../../input/manifests.ts";
import { frame } from "../support/frames.ts";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { issue } from "../support/lone-controller.ts";
import { endpoint } from "../support/manifests.ts";
import { expectNoLoss } from "../support/stream.ts";

const example = (file) => packagePath("examples", "learning-switch", file);
const TWO_SWITCHES = { switches: { s1: {}, s2: {} }, cables: [["s1:20", "s2:20"]] };
const LONG = { timeout: 180_000 };
const macOf = (station) => `02:00:00:00:00:${station.toString(16).padStart(2, "0")}`;
const learnt = (station, port) => `${macOf(station).replaceAll(":", "")} is on port ${port}`;

/** A tenant who runs the example as it is, with a token of their own. Their hosts are on s1, from port `first`. */
async function startTenant(fleet, namespace, first, ...controllerArguments) {
  const hosts = [0, 1, 2].map((at) => `s1:${first + at}`);
  const inNamespace = (each) => ({ ...each, metadata: { ...each.metadata, namespace } });
  await fleet.apply(hosts.map((port, at) => inNamespace(endpoint(`h${at + 1}`, port))));
  const access = await issue(fleet.controller.admin, { name: namespace, role: "tenant", namespace });
  const { manifests, programs } = await loadManifests([example("switch.yaml")]);
  async function applyOn(targetName) {
    const client = connectTo(access);
    const placed = manifests.map((each) => (each.spec.p4File ? { ...each, spec: { ...each.spec, targetName } } : each));
    const resources = placed.map((each) => JSON.stringify(inNamespace(each)));
    const { results } = await client.apply({ resources, programs });
    await waitUntilInEffect(
      client,
      results.map(({ reference }) => reference),
      60_000,
    );
  }
  await applyOn("s1");

  const forwarder = await startForwarder({ access, nf: "bridge", namespace, port: 0 });
  const controller = spawn(process.execPath, [example("controller.mjs"), forwarder.address, ...controllerArguments]);
  onTestFinished(async () => {
    controller.kill();
    await forwarder.stop();
  });
  let output = "";
  for (const stream of [controller.stdout, controller.stderr]) stream.on("data", (text) => (output += text));
  const lines = () => output.split("\n").slice(0, -1);
  await expect.poll(lines).toEqual(["ready"]);

  /** Sends a frame from one station to another, and waits until it has come out at these ports and no others. */
  async function expectAt(ports, from, to, port) {
    const sent = frame({ dlSrc: macOf(from), dlDst: macOf(to), etherType: 0x88b5 });
    fleet.send(hosts[port - 1], Buffer.from(sent));
    const wanted = ports.map((each) => hosts[each - 1]);
    await expect.poll(() => fleet.portsOf(sent).sort()).toEqual(wanted);
    // A stray copy may be slower than the others.
    onTestFinished(() => expect(fleet.portsOf(sent).sort()).toEqual(wanted));
  }
  async function introduce(station, port) {
    await expectAt(
      [1, 2, 3].filter((each) => each !== port),
      station,
      0xff,
      port,
    );
    await expect.poll(lines).toContain(learnt(station, port));
  }
  return { hosts, controller, lines, applyOn, expectAt, introduce };
}

onEverySwitch("the example's learning switch", (kind) => {
  test("floods to a station again once it has been silent", LONG, async () => {
    const fleet = await startFleet(kind, { switches: { s1: {} } });
    const { introduce, expectAt, lines } = await startTenant(fleet, "alice", 1, "1");
    await introduce(1, 1);
    await expect.poll(() => lines().at(-1)).toBe("020000000001 is forgotten");
    await expectAt([1, 3], 2, 1, 2);
  });

  test("of one tenant moves under traffic, keeps its stream and forgets nothing, beside another's", LONG, async () => {
    const fleet = await startFleet(kind, TWO_SWITCHES);
    const [alice, bob] = [await startTenant(fleet, "alice", 1), await startTenant(fleet, "bob", 4)];
    // The tenants have the same addresses, on different ports.
    const stations = Array.from({ length: 12 }, (_, at) => at + 1);
    const tenants = [
      [alice, (station) => ((station - 1) % 3) + 1],
      [bob, (station) => (station % 3) + 1],
    ];
    for (const [tenant, portOf] of tenants) for (const each of stations) await tenant.introduce(each, portOf(each));

    const before = fleet.frames.length;
    await expectNoLoss(fleet, alice.hosts[0], alice.hosts[1], () => alice.applyOn("s2"));
    // Had station 2 been unknown for a moment, some of those frames would have been flooded.
    expect(
      new Set(
        fleet.frames
          .slice(before)
          .filter((each) => each.frame[12] === 0x08)
          .map(({ port }) => port),
      ),
    ).toEqual(new Set([alice.hosts[1]]));
    const placeOf = async (namespace) => (await fleet.get("NetworkFunction", "bridge", namespace)).status.loaded.target;
    expect([await placeOf("alice"), await placeOf("bob")]).toEqual(["s2", "s1"]);

    for (const [tenant, portOf] of tenants) {
      for (const [at, to] of stations.entries()) {
        const from = stations.at(at - 1);
        await tenant.expectAt([portOf(to)], from, to, portOf(from));
      }
      // The controller has one stream for its whole life, and ends with it.
      await tenant.introduce(13, 1);
      expect(tenant.lines()).toEqual(["ready", ...stations.map((each) => learnt(each, portOf(each))), learnt(13, 1)]);
      expect(tenant.controller.exitCode).toBeNull();
    }
    // An entry that was written before the move can be changed after it.
    await alice.introduce(1, 3);
    await alice.expectAt([3], 2, 1, 2);
    expect(await fleet.resets()).toEqual([]);
  });
});
