import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { withCommand } from "../../../cli/import/labs/host-commands.ts";
import { plan } from "../../../controller/engine/plan/plan.ts";
import { loadManifests } from "../../../input/manifests.ts";
import { sourceOf, target, usePath, useStandInCompiler } from "../../input/rig.ts";
import { p4fleet } from "../../support/live-fleet.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { EXERCISE, importFolder, RUNTIME, TOPOLOGY } from "./samples.ts";

const withTopology = (text) => ({ ...EXERCISE, "line/topology.json": text });

describe("a tutorials exercise", () => {
  test.each(["", "line", "line/topology.json"])("named as %j gives each switch its program", async (path) => {
    const { programs, specs } = await importFolder(EXERCISE, { path });
    expect(programs).toEqual(["build/guard.json", "build/guard.json", "build/pass.json"]);
    expect(specs("NetworkFunction").s2).toMatchObject({
      targetName: "s2",
      ports: { p1: 1, p2: 2 },
      configRef: { name: "s2" },
    });
    expect(specs("NetworkFunctionConfig").s1.tables.acl.entries).toMatchObject([{ match: { dstPort: [23, 23] } }]);
    expect(specs("Link")).toMatchObject({ "s1-s2": { bandwidth: "50Mbps" }, "s2-s3": { latency: "2ms" } });
  });

  test("numbers its switches' addresses in the order of their names, however they are listed", async () => {
    const { addresses } = await importFolder(withTopology(TOPOLOGY.replaceAll(/s1(?!-runtime)/g, "s10")));
    expect(addresses).toEqual([
      { name: "s10", grpcPort: 50053, deviceId: 2 },
      { name: "s2", grpcPort: 50051, deviceId: 0 },
      { name: "s3", grpcPort: 50052, deviceId: 1 },
    ]);
  });

  test("gives an NF its switch's cpu_port, and refuses at its line one that a link uses", async () => {
    const { s1, s2 } = (await importFolder(EXERCISE)).specs("NetworkFunction");
    expect([s1.cpuPort, "cpuPort" in s2]).toEqual([510, false]);
    await expect(importFolder(withTopology(TOPOLOGY.replace('"510"', "2")))).rejects.toThrow(
      /topology.json:12: .*2 is the number of port p2/,
    );
  });

  test("has its hosts' routes and neighbours read as data, and the rest listed and not run", async () => {
    const { hosts, notes, folder } = await importFolder(EXERCISE);
    expect(hosts).toMatchObject({
      h1: { mac: "08:00:00:00:01:aa", gateway: "10.0.1.9", arp: { "10.0.1.9": "08:00:00:00:02:bb" }, ipv6: false },
      h2: { ip: "10.0.2.2/31", gateway: "10.0.2.3", arp: { "10.0.2.3": "08:00:00:00:01:aa" } },
    });
    expect(notes).toEqual([
      expect.stringMatching(/^skipped line\/topology.json:6: echo hello > greeting .*--run-commands/),
      expect.stringMatching(/^warning: no file gives entries to s3/),
    ]);
    expect(existsSync(join(folder, "greeting"))).toBe(false);
  });

  test.each([
    "route add default gw 10.0.0.9; true",
    "route add default gw $GATEWAY",
    "route add default gw 10.0.0.9 dev eth1",
    "arp -s 10.0.0.9 08:00:00:00:00:01 pub",
    "ip route add 10.9.0.0/24 dev eth0",
  ])("does not take %j for a plain setting", (command) => {
    expect(withCommand({ ip: "10.0.0.1/24" }, command)).toBeUndefined();
  });

  test("of 2018 gets its ports from the sorted links, and its addresses from the names", async () => {
    const topology = {
      hosts: ["h1", "h2", "h11"],
      switches: { s1: {}, s2: {} },
      links: [
        ["s2", "s1", "0", 0.5],
        ["s2", "h2"],
        ["h11", "s1"],
        ["h1", "s1"],
      ],
    };
    const { cables, hosts } = await importFolder(withTopology(JSON.stringify(topology)));
    // They are sorted by their joined names, and h11s1 comes before h1s1.
    expect(cables).toEqual(["h11 s1:1", "h1 s1:2", "h2 s2:1", "s1:3 s2:2"]);
    expect(hosts.h11).toMatchObject({ ip: "10.0.1.11/24", mac: "00:00:00:00:01:0b", gateway: "10.0.11.254" });
  });

  test.each([
    ['"s3-p2"', '"s33-p2"', /topology.json:16: .*s33; did you mean s3/],
    ['"s3-p2"', '"s3-p1"', /topology.json:16: s3:1 has a link already/],
    ["10.0.1.1/24", "10.0.1.300/24", /topology.json:3: .*not an address/],
    ["s1-runtime.json", "s9-runtime.json", /topology.json:12: there is no file .*s9-runtime.json/],
    ["build/guard.json", "build/gone.json", /topology.json:13: .* has no build\/gone.json or gone.p4; .*--program s2=/],
  ])("with %s written as %s is refused at that line", async (right, wrong, cause) => {
    await expect(importFolder(withTopology(TOPOLOGY.replace(right, wrong)))).rejects.toThrow(cause);
  });

  test("is printed as manifests that run on Dedicated targets and on Shared ones", async () => {
    const { stdout, status } = await p4fleet(["import", "."], { cwd: scratchFolder(EXERCISE) });
    expect([status, stdout]).toEqual([0, expect.stringContaining("--name s2 --switch 127.0.0.1:50052 --device-id 1")]);
    const file = join(scratchFolder(), "saved.yaml");
    writeFileSync(file, stdout);
    const { manifests, programs } = await loadManifests([file]);
    for (const mode of ["Dedicated", "Shared"]) {
      const targets = ["s1", "s2", "s3"].map((name) => target(name, mode));
      const { placements } = (await plan([...targets, ...manifests], { atMs: 0, programs })).plan;
      expect(placements.map(({ target }) => target)).toEqual(["s1", "s2", "s3"]);
    }
  });
});

describe("an exercise with source", () => {
  const SOURCES = {
    ...Object.fromEntries(Object.entries(EXERCISE).filter(([name]) => !name.startsWith("build/"))),
    "guard.p4": sourceOf("firewall"),
    "pass.p4": sourceOf("wire"),
    "solution/guard.p4": sourceOf("firewall"),
    "solution/s1-runtime.json": RUNTIME.replace("[23, 23]", "[24, 24]"),
    "mine.p4": sourceOf("firewall"),
  };

  test.each([
    [{}, ["guard.p4", "guard.p4", "pass.p4"]],
    [{ solution: true }, ["solution/guard.p4", "solution/guard.p4", "pass.p4"]],
    [{ programs: { "": "solution/guard.p4" } }, ["solution/guard.p4", "solution/guard.p4", "pass.p4"]],
    [{ programs: { "": "mine.p4" } }, ["mine.p4", "mine.p4", "mine.p4"]],
    [{ programs: { s2: "builtin:firewall" } }, ["guard.p4", "builtin:firewall", "pass.p4"]],
  ])("and no build folder runs, given %j, %j", async (options, expected) => {
    useStandInCompiler();
    expect((await importFolder(SOURCES, options)).programs).toEqual(expected);
  });

  test("takes the solution's entries with its program", async () => {
    useStandInCompiler();
    const { specs } = await importFolder(SOURCES, { solution: true });
    expect(specs("NetworkFunctionConfig").s1.tables.acl.entries[0].match.dstPort).toEqual([24, 24]);
  });

  test("uses an old build only when there is no compiler", async () => {
    useStandInCompiler();
    expect((await importFolder({ ...EXERCISE, ...SOURCES })).programs[0]).toBe("guard.p4");
    usePath(scratchFolder());
    expect((await importFolder({ ...EXERCISE, ...SOURCES })).programs[0]).toBe("build/guard.json");
  });

  test.each([
    ["does not compile", { ...SOURCES, "guard.p4": "to do" }, {}, /syntax error\n.*--solution/],
    [
      "lacks a table",
      { ...SOURCES, "guard.p4": sourceOf("wire") },
      {},
      /s1-runtime.json:3: there is no table.*\n.*--solution/,
    ],
    [
      "lacks a file that its solution has",
      Object.fromEntries(Object.entries(SOURCES).filter(([name]) => name !== "line/s1-runtime.json")),
      {},
      /there is no file .*s1-runtime.json; write it, or take .*solution.s1-runtime.json with --solution/,
    ],
    ["has no solution", EXERCISE, { solution: true }, /solution has none of this exercise's files/],
    ["has no such switch", SOURCES, { programs: { s22: "mine.p4" } }, /no switch called s22; did you mean s2/],
  ])("that %s says what to do", async (_, files, options, cause) => {
    useStandInCompiler();
    await expect(importFolder(files, options)).rejects.toThrow(cause);
  });
});

test("a command file beside a runtime file adds to it, and what both set is listed", async () => {
  const sessions = '"clone_session_entries": [{"clone_session_id": 5, "replicas": [{"egress_port": 1}]}], "table_';
  const { specs, notes, switches } = await importFolder({
    ...EXERCISE,
    "line/topology.json": TOPOLOGY.replace('"cpu_port"', '"cli_input": "s1.txt", "priority_queues": "4", "cpu_port"'),
    "line/s1-runtime.json": RUNTIME.replace('"table_', sessions),
    "s1.txt": `mirroring_add 5 2\nmirroring_add 6 2\ntable_set_default acl deny\n${EXERCISE["line/s2.txt"]}`,
  });
  expect(specs("NetworkFunctionConfig").s1).toMatchObject({
    tables: { acl: { defaultAction: expect.anything(), entries: [{ match: { dstPort: [23, 23] } }] } },
    cloneSessions: [
      { id: 5, replicas: [{ port: 1 }] },
      { id: 6, replicas: [2] },
    ],
  });
  expect(notes.filter((note) => note.includes("s1.txt"))).toEqual([
    "skipped s1.txt:1: clone session 5 (runtime_json sets that too)",
    "skipped s1.txt:3: the entries of acl (runtime_json sets that too)",
  ]);
  expect(switches[0].priorityQueues).toBe(4);
});

test("a runtime file may have what the tutorials let pass", async () => {
  const entry = '{"table": "acl", "default_action": 1, "match": null, "action_name": "deny", "note": "x"}, {"table"';
  const { specs, notes } = await importFolder({
    ...EXERCISE,
    "line/s1-runtime.json": RUNTIME.replace('{"table"', entry),
  });
  expect(specs("NetworkFunctionConfig").s1.tables.acl.defaultAction).toMatchObject({ name: "deny" });
  expect(notes).toContain("skipped line/s1-runtime.json:3: note (the tutorials ignore it too)");
});
