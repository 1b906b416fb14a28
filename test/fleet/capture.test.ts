import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../base/package-path.ts";
import { startLocalSwitch } from "../../bmv2/lab/local-switch.ts";
import { openCapture } from "../../cli/capture/listen.ts";
import { prepareOutput } from "../../cli/capture/output.ts";
import { watchFleet } from "../../cli/top/fleet.ts";
import { watchFlows } from "../../cli/top/flows.ts";
import { connectTo } from "../../client/rpc.ts";
import { digestOf, packProgram } from "../../p4/program.ts";
import { addRates, NO_TRAFFIC } from "../../resources/rate.ts";
import { testProgram } from "../agent/assignments.ts";
import { frame } from "../support/frames.ts";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { issue } from "../support/lone-controller.ts";
import { chain, config, deployment, endpoint, link, nf, rule } from "../support/manifests.ts";
import { scratchFolder } from "../support/scratch.ts";

const PAIR = { switches: { s1: {}, s2: {} }, cables: [["s1:11", "s2:11"]] };
const ONE = { switches: { s1: {} } };

const hex = (frames) => frames.map((each) => Buffer.from(each).toString("hex"));
const request = (fleet, port, more) => ({
  ...{ access: fleet.controller.admin, namespace: "default", port, match: [], halvings: 0 },
  ...more,
});

async function capture(fleet, port, more = {}) {
  const { listen, stop } = await openCapture(request(fleet, port, more));
  const seen = { to: [], from: [], names: new Set(), missed: 0, notices: [] };
  const ended = listen({
    onBatch({ name, frames, missed }) {
      for (const { frame, inbound } of frames) seen[inbound ? "to" : "from"].push(...hex([frame]));
      if (frames.length > 0) seen.names.add(name);
      seen.missed += Number(missed);
    },
    onNotice: (text) => seen.notices.push(text),
  }).then(() => seen);
  const end = () => {
    stop();
    return ended;
  };
  onTestFinished(() => end().catch(() => {}));
  return { seen, end };
}

function own(fleet, program, name, spec) {
  const packed = packProgram(testProgram(program));
  fleet.programs.push(packed);
  return nf(name, { p4File: `${program}@${digestOf(packed)}`, ...spec });
}

const pushesOf = (fleet, target) =>
  JSON.parse(readFileSync(join(fleet.folder, "agents", target, "state.json"), "utf8")).pipeline.serial;

onEverySwitch("capture", (kind) => {
  test("holds exactly the frames at each port of a chain, and changes neither them nor their counts", async () => {
    const fleet = await startFleet(kind, PAIR);
    const tags = (name, targetName, [inward, outward]) => [
      config(name, {
        tables: {
          by_port: {
            entries: [1, 2].map((port) => ({
              match: { ingress_port: port },
              action: [inward, outward][port - 1](3 - port),
            })),
          },
        },
      }),
      own(fleet, "tagging", name, { targetName, configRef: { name } }),
    ];
    const push = (port) => ({ name: "push", parameters: { port, priority: 0 } });
    const pop = (port) => ({ name: "pop", parameters: { port } });
    await fleet.apply(
      [endpoint("h1", "s1:1"), endpoint("h2", "s2:1"), nf("w", { targetName: "s1" })],
      [...tags("on", "s1", [push, pop]), ...tags("off", "s2", [pop, push])],
      chain("h1", "w", "on", "off", "h2"),
      [rule("b1", "h2", "off:out"), rule("b2", "off:in", "on:out"), rule("b3", "on:in", "w:out")],
      [rule("b4", "w:in", "h1"), rule("ssh", "w:out", undefined, { tpDst: 22, priority: 1 })],
    );
    const pushes = [pushesOf(fleet, "s1"), pushesOf(fleet, "s2")];
    const ports = ["h1", "w:out", "on:in", "on:out", "off:in", "h2"];
    const captures = await Promise.all(ports.map((port) => capture(fleet, port)));
    const web = await capture(fleet, "w:out", { match: ["protocol=tcp", "tp-dst=80"] });

    const there = [
      frame(),
      frame({ bytes: 1200, vlan: { id: 7 } }),
      frame({ src: "fd00::1", dst: "fd00::2", dstPort: 9 }),
    ];
    const [back, denied] = [
      [frame({ dstPort: 40_000 }), frame({ etherType: 0x1234, bytes: 60 })],
      frame({ dstPort: 22 }),
    ];
    for (const each of there) await fleet.expectDelivery("s1:1", each, "s2:1");
    await fleet.expectDrop("s1:1", denied, fleet.droppedBy("ssh"));
    for (const each of back) await fleet.expectDelivery("s2:1", each, "s1:1");

    const tagged = (frames) =>
      hex(frames).map((text) => `${text.slice(0, 24)}88b5${text.slice(24, 28)}${"00".repeat(256)}${text.slice(28)}`);
    const expected = [
      { from: hex([...there, denied]), to: hex(back) },
      { from: hex([...there, denied]), to: hex(back) },
      { from: hex(back), to: hex(there) },
      { from: tagged(there), to: tagged(back) },
      { from: tagged(back), to: tagged(there) },
      { from: hex(back), to: hex(there) },
      { from: hex(there.slice(0, 2)), to: [] },
    ];
    const all = [...captures, web];
    await expect.poll(() => all.map(({ seen }) => seen)).toMatchObject(expected);
    expect(await Promise.all(all.map(({ end }) => end()))).toMatchObject(
      expected.map((each) => ({ ...each, missed: 0 })),
    );

    const bytesOf = (frames) => Buffer.concat(frames).length;
    for (const [name, frames] of Object.entries({
      "from-h1": [...there, denied],
      "from-w": there,
      b1: back,
      b4: back,
    }))
      expect((await fleet.inspect("FlowRule", name)).traffic, name).toMatchObject({
        packets: frames.length,
        bytes: bytesOf(frames),
      });
    await fleet.expectDelivery("s1:1", frame(), "s2:1");
    expect([pushesOf(fleet, "s1"), pushesOf(fleet, "s2")]).toEqual(pushes);
    expect((await fleet.list("Event")).filter(({ reason }) => reason === "Drift")).toEqual([]);
  });

  test("displaces none of an NF's own copies, and sees each once, before a relink and after it", async () => {
    const fleet = await startFleet(kind, ONE);
    const replicas = [{ id: 1, replicas: [1, 2] }];
    await fleet.apply(
      [
        endpoint("h1", "s1:1"),
        endpoint("h2", "s1:2"),
        config("c", { multicastGroups: replicas, cloneSessions: replicas }),
      ],
      own(fleet, "copying", "c", { configRef: { name: "c" } }),
      [rule("in", "h1", "c:in"), rule("one", "c:in", "h1"), rule("two", "c:out", "h2")],
    );
    // A multicast, an ingress clone and an egress clone; and a resubmit beside an ingress clone.
    const sent = [0b00011, 0b00100, 0b01010].map((bits) => Buffer.from([bits, 1, 0, ...Array(57).fill(bits)]));
    const COPIES = 10;
    async function pass() {
      fleet.frames.length = 0;
      for (const each of sent) fleet.send("s1:1", each);
      const at = (port) => hex(fleet.frames.flatMap((each) => (each.port === port ? [each.frame] : []))).sort();
      await expect.poll(() => [...at("s1:1"), ...at("s1:2")]).toHaveLength(COPIES);
      return [at("s1:1"), at("s1:2")];
    }
    const alone = await pass();
    const captures = [await capture(fleet, "c:in"), await capture(fleet, "c:out")];
    expect(await pass()).toEqual(alone);
    await expect.poll(() => captures.flatMap(({ seen }) => seen.from).length).toBe(COPIES);
    await fleet.apply(nf("neighbour"));
    expect(await pass()).toEqual(alone);
    await expect.poll(() => captures.flatMap(({ seen }) => seen.from).length).toBe(2 * COPIES);

    const [first, second] = await Promise.all(captures.map(({ end }) => end()));
    expect(first.to).toEqual(hex([...sent, ...sent]));
    expect([first.from.sort(), second.from.sort()]).toEqual(alone.map((frames) => [...frames, ...frames].sort()));
  });

  test("accounts for every frame of a flood, and samples it for top", async () => {
    const fleet = await startFleet(kind, ONE);
    await fleet.apply(endpoint("h1", "s1:1"), rule("drop", "h1"));
    const [all, sampled] = [await capture(fleet, "h1"), await capture(fleet, "h1", { halvings: 3 })];
    const [large, small] = [frame({ bytes: 900, srcPort: 1 }), frame({ protocol: 17, srcPort: 2 })];
    const burst = () => {
      for (let at = 0; at < 50; at++) fleet.send("s1:1", at % 2 === 0 ? large : small);
    };
    const FRAMES = 2000;
    for (let sent = 0; sent < FRAMES; sent += 50) burst();
    await expect.poll(() => all.seen.from.length + all.seen.missed).toBe(FRAMES);
    const [whole, part] = [await all.end(), await sampled.end()];
    expect(whole.from.length + whole.missed).toBe(FRAMES);
    // Eight standard deviations.
    expect(Math.abs(part.from.length + part.missed - FRAMES / 8)).toBeLessThan(120);

    const sending = setInterval(burst, 100);
    onTestFinished(() => clearInterval(sending));
    for await (const { flows } of watchFlows(request(fleet, "h1"), 300, () => {})) {
      if (flows.length < 2) continue;
      expect(flows).toMatchObject([
        { direction: "from", source: "10.0.0.1:1", destination: "10.0.0.2:80", protocol: "TCP" },
        { source: "10.0.0.1:2", protocol: "UDP" },
      ]);
      break;
    }
  });

  test("follows a Deployment's replicas, and sees a Dedicated NF from its neighbour", async () => {
    const cables = [["s1:5", "d1:1"]];
    const fleet = await startFleet(kind, { switches: { s1: {}, d1: { mode: "dedicated" } }, cables });
    const replicas = (count) => deployment("w", count, { targetName: "s1" });
    await fleet.apply(
      [
        endpoint("h1", "s1:1"),
        endpoint("h2", "d1:2"),
        link("a", ...cables[0]),
        replicas(1),
        nf("d", { targetName: "d1" }),
      ],
      chain("h1", "w", "d", "h2"),
    );
    await expect(capture(fleet, "d:out")).rejects.toThrow(/d:out is at d1:2, on a Dedicated target.*tcpdump/);
    const [spread, whole] = [await capture(fleet, "w:in"), await capture(fleet, "d:in")];
    await fleet.apply(replicas(2));
    const sent = [];
    await expect
      .poll(async () => {
        sent.push(frame({ srcPort: sent.length }));
        await fleet.expectDelivery("s1:1", sent.at(-1), "d1:2");
        return spread.seen.names.size;
      })
      .toBe(2);
    await expect.poll(() => whole.seen.to).toEqual(hex(sent));
    await expect.poll(() => spread.seen.to.toSorted()).toEqual(hex(sent).sort());
  });
});

test("a tenant captures only its own ports, within its share, and a capture ends with its command", async () => {
  const fleet = await startFleet("embedded", ONE);
  await fleet.apply(endpoint("h1", "s1:1"), endpoint("h2", "s1:2"), nf("w"), chain("h1", "w", "h2"));
  const as = async (name, role, namespace) => ({
    access: await issue(fleet.controller.admin, { name, role, namespace }),
  });
  const [alice, bob, viewer] = [
    await as("alice", "tenant", "default"),
    await as("bob", "tenant", "other"),
    await as("v", "viewer"),
  ];
  await expect(capture(fleet, "h1", bob)).rejects.toThrow(/permission denied: this is in namespace default/);
  await expect(capture(fleet, "w:in", { ...bob, namespace: "other" })).rejects.toThrow("there is no NF called w");
  await expect(capture(fleet, "h1", viewer)).rejects.toThrow(/permission denied/);
  await expect(capture(fleet, "w:up")).rejects.toThrow("w has no port up");
  await expect(capture(fleet, "h1", { match: ["tpDest=1"] })).rejects.toThrow("did you mean tpDst?");

  const args = ["capture", "h1", "--config", join(fleet.folder, "controller", "admin.json")];
  const child = spawn(process.execPath, [packagePath("dist/cli/main.js"), ...args]);
  onTestFinished(() => child.kill());
  await once(child.stderr, "data");
  fleet.send("s1:1", frame());
  expect(`${await once(child.stdout, "data")}`).toMatch(
    /^[\d:.]{15} from h1 {2}10.0.0.1:40000 > 10.0.0.2:80 {2}TCP \[SYN\], 100 bytes\n$/,
  );
  const held = [await capture(fleet, "h1", alice), await capture(fleet, "h1", alice)];
  await expect(capture(fleet, "h1", alice)).rejects.toThrow("that port has 3 captures already");
  child.kill("SIGKILL");
  await expect.poll(() => capture(fleet, "h1", alice)).toBeDefined();
  await capture(fleet, "h2", alice);
  await expect(capture(fleet, "w:in", alice)).rejects.toThrow("your namespace has 4 captures on s1 already");
  await capture(fleet, "w:in");

  // The port goes to another namespace.
  await fleet.delete("Endpoint", "h1");
  await fleet.apply({ ...endpoint("h1", "s1:1"), metadata: { name: "h1", namespace: "other" } });
  const theirs = await capture(fleet, "h1", { ...bob, namespace: "other" });
  fleet.send("s1:1", frame());
  await expect.poll(() => theirs.seen.from.length).toBe(1);
  expect(await held[0].end()).toMatchObject({ from: [], notices: ["there is no Endpoint called h1"] });
});

test("-w writes a pcap file of -c frames, and a refusal leaves the file as it was", async () => {
  const fleet = await startFleet("embedded", ONE);
  await fleet.apply(endpoint("h1", "s1:1"));
  const [file, sent] = [join(fleet.folder, "h1.pcap"), frame()];
  const sending = setInterval(() => fleet.send("s1:1", sent), 20);
  onTestFinished(() => clearInterval(sending));
  expect(await fleet.cli(["capture", "h1", "-c", "2", "-w", file])).toEqual({
    status: 0,
    stdout: "",
    stderr: "Capturing on h1\n2 frames captured, 0 missed\n",
  });
  expect((await fleet.cli(["capture", "h9", "-w", file])).stderr).toBe("error: there is no Endpoint called h9\n");
  const record = `[0-9a-f]{16}6400000064000000${hex([sent])}`;
  const written = readFileSync(file);
  expect(written.toString("hex")).toMatch(
    new RegExp(`^d4c3b2a102000400${"0".repeat(16)}0000040001000000(${record}){2}$`),
  );
  expect(Math.abs(written.readUInt32LE(24) - Date.now() / 1000)).toBeLessThan(600);
});

test("the taps that a killed agent leaves are no drift, and the capture goes on with the next agent", async () => {
  const fleet = await startFleet("embedded", { switches: {} });
  const local = await startLocalSwitch("embedded", { onTransmit() {} });
  const args = ["agent", "--name", "s1", "--switch", local.address, "--data", join(fleet.folder, "s1")];
  const env = { ...process.env, P4FLEET_CONFIG: join(fleet.folder, "controller", "agent.json") };
  const start = () => spawn(process.execPath, [packagePath("dist/cli/main.js"), ...args], { env, stdio: "ignore" });
  let agent = start();
  async function kill() {
    if (agent.kill("SIGKILL")) await once(agent, "exit");
  }
  onTestFinished(() => kill().then(() => local.stop()));
  await expect.poll(() => fleet.list("P4Target")).toHaveLength(1);
  await fleet.apply(endpoint("h1", "s1:1"), rule("drop", "h1"));
  const { seen } = await capture(fleet, "h1");
  const taps = () => JSON.parse(readFileSync(join(fleet.folder, "s1", "state.json"), "utf8")).taps;
  expect(taps()).toEqual([0]);
  await kill();
  agent = start();
  await expect.poll(() => seen.notices).toEqual([expect.stringMatching(/^nothing comes from s1/), "s1 is heard again"]);
  // Copies with the old number may still be on their way.
  expect(taps()).not.toContain(0);
  local.inject(1, frame());
  await expect.poll(() => seen.from.length).toBe(1);
  // The report that puts this in effect comes after any notice of drift.
  await fleet.apply(rule("ssh", "h1", undefined, { tpDst: 22, priority: 1 }));
  expect((await fleet.list("Event")).filter(({ reason }) => reason === "Drift")).toEqual([]);
});

test("a FIFO's reader that falls behind holds nothing up, and one that leaves is no error", async () => {
  const path = join(scratchFolder(), "fifo");
  execFileSync("mkfifo", [path]);
  const reader = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const output = prepareOutput(path, "h1")(() => {});
  const megabyte = [{ frame: Buffer.alloc(1 << 20), timeUs: 0n }];
  const taken = Array.from({ length: 20 }, () => output.write(megabyte, "h1"));
  closeSync(reader);
  await output.close();
  expect([taken[0], taken.at(-1)]).toEqual([true, false]);
});

test("top gives the rates of targets, links, NFs and rules, and a tenant only its own", async () => {
  const fleet = await startFleet("embedded", PAIR);
  await fleet.apply(
    [endpoint("h1", "s1:1"), endpoint("h2", "s2:1"), deployment("w", 1, { targetName: "s1" }), nf("idle")],
    [...chain("h1", "w", "h2"), rule("ssh", "w:out", undefined, { tpDst: 22, priority: 1 })],
  );
  const frames = [frame({ bytes: 500 }), frame({ dstPort: 22 })];
  const sending = setInterval(() => frames.map((each) => fleet.send("s1:1", each)), 20);
  onTestFinished(() => clearInterval(sending));
  const first = async (access) => (await watchFleet(connectTo(access), "default", 1000).next()).value;
  const alice = await issue(fleet.controller.admin, { name: "alice", role: "tenant", namespace: "default" });
  const [rates, ofTenant, { stdout }] = await Promise.all([
    first(fleet.controller.admin),
    first(alice),
    fleet.cli(["top"]),
  ]);

  const bytesEach = ({ bitsPerSecond, packetsPerSecond }) => Math.round(bitsPerSecond / packetsPerSecond / 8);
  const named = (all, name) => all.find((each) => each.name === name);
  const [web, ssh] = [named(rates.rules, "from-w"), named(rates.rules, "ssh")];
  expect([bytesEach(web.forwarded), bytesEach(ssh.dropped), web.dropped]).toEqual([500, 100, NO_TRAFFIC]);
  expect(rates.functions).toEqual([
    { namespace: "default", name: "idle", in: NO_TRAFFIC, out: NO_TRAFFIC },
    {
      namespace: "default",
      name: "w",
      in: named(rates.rules, "from-h1").forwarded,
      out: addRates(web.forwarded, ssh.dropped),
    },
  ]);
  expect(rates.targets.map(({ name, received }) => [name, received.bitsPerSecond > 0])).toEqual([
    ["s1", true],
    ["s2", true],
  ]);
  expect(rates.links).toMatchObject([
    { from: "s1:11", to: "s2:11" },
    { from: "s2:11", to: "s1:11" },
  ]);
  expect(ofTenant).toMatchObject({ targets: undefined, links: undefined, rules: { length: 3 } });
  expect(stdout).toMatch(
    /^TARGET +RECEIVED\n.*\nLINK .*\nNF +IN +OUT\nw .*\nidle +0 bps .*\nRULE .*\nssh +w:out +DROP +0 bps/s,
  );
});
