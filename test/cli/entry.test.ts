import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { createProgram } from "../../cli/program.ts";
import { writeAccess } from "../../client/access-file.ts";
import { connect } from "../../client/index.ts";
import { udp } from "../agent/assignments.ts";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { issue, startLoneController } from "../support/lone-controller.ts";
import { chain, config, endpoint, manifest, nf } from "../support/manifests.ts";
import { scratchFolder } from "../support/scratch.ts";

const deny = (dstPort) => ({ match: { dstPort }, priority: 10, action: "deny" });
const FIREWALL = [
  config("rules", { tables: { acl: { entries: [deny(22)] } } }),
  nf("fw", { p4File: "builtin:firewall", configRef: "rules" }),
];

/** Runs a command in this process, and returns what it printed. */
async function run(access, line) {
  const args = [...line.split(" "), "--config", access];
  const printed = [];
  const spies = ["log", "error"].map((name) =>
    vi.spyOn(console, name).mockImplementation((text) => printed.push(text)),
  );
  try {
    await (await createProgram(args[0])).parseAsync(args, { from: "user" });
    return printed.join("\n");
  } finally {
    for (const spy of spies) spy.mockRestore();
  }
}

async function start(manifests = FIREWALL) {
  const controller = await startLoneController();
  await controller.submit(manifests);
  const access = join(controller.dataDir, "admin.json");
  const typed = connect({ config: access });
  const get = () => typed.get("NetworkFunctionConfig", "rules");
  const entries = async () => (await get()).spec.tables.acl.entries;
  return { ...controller, typed, get, entries, cli: (line) => run(access, line) };
}

describe("entry", () => {
  test("loses none of many edits that are made at once", async () => {
    const { typed, entries } = await start();
    const ports = Array.from({ length: 20 }, (_, at) => 100 + at);
    await Promise.all([
      ...ports.map((port) => typed.addEntry("rules", "acl", deny(port))),
      typed.deleteEntry("rules", "acl", deny(22)),
    ]);
    expect((await entries()).map(({ match }) => match.dstPort).sort()).toEqual(ports);
  });

  test("knows an entry however its table, fields and values are written", async () => {
    const { cli, entries } = await start();
    const add = "entry add rules FirewallIngress.acl --priority 5 --action deny --match";
    expect(await cli(`${add} dstAddr=10.0.0.0/8 dstPort=80`)).toBe("networkfunctionconfig/rules entry added");
    expect(await cli(`${add} dstPort=0x50 --match dstAddr=10.0.0.0&&&255.0.0.0`)).toMatch(/unchanged/);
    expect(await cli("entry delete config/rules acl --match dstPort=22..22 --priority 10")).toMatch(/entry deleted/);
    expect(await entries()).toEqual([{ match: { dstAddr: "10.0.0.0/8", dstPort: 80 }, priority: 5, action: "deny" }]);
  });

  test("keeps a value in quotes as text, which a field of type sdn_string needs", async () => {
    const { cli, entries } = await start([config("rules", {})]);
    await cli(`entry add rules acl --match port="7" --action send --param port='8'`);
    expect(await entries()).toEqual([{ match: { port: "7" }, action: { name: "send", parameters: { port: "8" } } }]);
  });

  test.each([
    ["add rules acl --match dstPort=22 --priority 10 --action allow", /already, which does something else/],
    ["add rules acl --match dstPort=23 --action deny", /needs a priority/],
    ["add rules acls --match dstPort=23 --priority 1 --action deny", /no table called acls; did you mean acl/],
    ["add rules acl --match dstPrt=23 --priority 1 --action deny", /called dstPrt/],
    ["add rules acl --match __proto__=23 --priority 1 --action deny", /__proto__/],
    ["add rules acl --match dstPort=70000 --priority 1 --action deny", /70000/],
    ["add rules acl --match dstPort=23 --priority 1 --action deny --param port=1", /port/],
    ["add ruls acl --match dstPort=23 --priority 1 --action deny", /no NetworkFunctionConfig called ruls/],
    ["add nf/fw acl --match dstPort=23 --priority 1 --action deny", /name a config/],
    ["delete rules acl --match dstPort=22 --priority 11", /lacks an entry with that match and priority 11/],
  ])("%s is refused, and changes nothing", async (line, message) => {
    const { cli, get } = await start();
    const { spec } = await get();
    await expect(cli(`entry ${line}`)).rejects.toThrow(message);
    expect(await get()).toMatchObject({ spec, metadata: { generation: 1 } });
  });

  test("takes --namespace before its verb, where main puts one that came first", async () => {
    const { cli, submit } = await start();
    await submit([manifest("NetworkFunctionConfig", "theirs", {}, { namespace: "team" })]);
    expect(await cli("entry -n team add theirs acl --match dstPort=22 --action deny")).toMatch(/entry added/);
    expect(await cli("entry -n team delete theirs acl --match dstPort=22")).toMatch(/entry deleted/);
  });

  test("is refused by a full table", async () => {
    const full = config("rules", { tables: { acl: { entries: Array.from({ length: 1024 }, (_, at) => deny(at)) } } });
    const { typed } = await start([full, FIREWALL[1]]);
    await expect(typed.addEntry("rules", "acl", deny(2000))).rejects.toThrow(/holds 1024 entries, not 1025/);
  });

  test("edits a config that no NF uses as it is written, with a warning", async () => {
    const { cli, entries } = await start([config("rules", {})]);
    const add = "entry add rules acl --match dstPort=22 --priority 10 --action deny";
    expect(await cli(add)).toMatch(/not been checked against a program/);
    expect(await cli(add)).toMatch(/unchanged/);
    await expect(cli(add.replace("acl", "__proto__"))).rejects.toThrow(/no table called __proto__/);
    await cli("entry delete rules acl --match dstPort=22 --priority 10");
    expect(await entries()).toEqual([]);
  });

  test("keeps a tenant to its own namespace", async () => {
    const { admin } = await start();
    const access = join(scratchFolder(), "tenant.json");
    writeAccess(access, {
      ...(await issue(admin, { name: "alice", role: "tenant", namespace: "team" })),
      namespace: "team",
    });
    const line = "entry delete rules acl --match dstPort=22 --priority 10";
    await expect(run(access, line)).rejects.toThrow(/no NetworkFunctionConfig called rules in namespace team/);
    await expect(run(access, `${line} -n default`)).rejects.toThrow(/permission denied/);
  });
});

describe("a copy from get", () => {
  const withEntry = (copy, port) => ({
    ...copy,
    spec: { tables: { acl: { entries: [...copy.spec.tables.acl.entries, deny(port)] } } },
  });

  test("is applied by only one of three scripts with ifUnchanged, and may be sent twice", async () => {
    const { typed, get, entries } = await start();
    const copy = await get();
    const copies = [1, 2, 3].map((port) => withEntry(copy, port));
    const ends = await Promise.allSettled(copies.map((each) => typed.apply([each], { ifUnchanged: true })));
    expect(ends.map(({ reason }) => reason?.code).sort()).toEqual([
      "failed_precondition",
      "failed_precondition",
      undefined,
    ]);
    const winner = copies[ends.findIndex(({ status }) => status === "fulfilled")];
    expect(await entries()).toEqual(winner.spec.tables.acl.entries);
    expect((await typed.apply([winner], { ifUnchanged: true })).results).toMatchObject([{ outcome: "unchanged" }]);
  });

  test("that is stale is refused with --if-unchanged, with all beside it, and otherwise applied with a warning", async () => {
    const { cli, typed, get, entries } = await start();
    const file = join(scratchFolder(), "copy.json");
    writeFileSync(file, JSON.stringify([config("other", {}), withEntry(await get(), 1)]));
    await typed.addEntry("rules", "acl", deny(2));
    for (const flags of ["--if-unchanged", "--if-unchanged --dry-run"])
      await expect(cli(`apply -f ${file} ${flags}`)).rejects.toThrow(
        /copy.json:1.*rules has been edited since.*get it again/,
      );
    expect(await typed.get("NetworkFunctionConfig", "other")).toBeUndefined();
    expect(await cli(`apply -f ${file}`)).toMatch(/warning: networkfunctionconfig\/rules has been edited since/);
    expect(await entries()).toEqual([deny(22), deny(1)]);
  });

  test("is not made stale by a change of labels or status", async () => {
    const { cli, typed, get } = await start();
    const copy = await get();
    await cli("label config rules tier=edge");
    expect(await typed.apply([withEntry(copy, 1)], { ifUnchanged: true })).toMatchObject({ warnings: [] });
  });

  test("is stale once its resource has been deleted, or made again", async () => {
    const { typed, get } = await start([FIREWALL[0]]);
    const copy = withEntry(await get(), 1);
    await typed.delete("NetworkFunctionConfig", "rules");
    await expect(typed.apply([copy], { ifUnchanged: true })).rejects.toThrow(/has been deleted/);
    await typed.apply([FIREWALL[0]], { ifUnchanged: true });
    await expect(typed.apply([copy], { ifUnchanged: true })).rejects.toThrow(/has been replaced/);
  });

  test("is needed for --if-unchanged to check anything, which a warning says", async () => {
    const { typed } = await start();
    const { warnings } = await typed.apply([withEntry(FIREWALL[0], 1)], { ifUnchanged: true });
    expect(warnings).toEqual([expect.stringContaining("cannot check it")]);
  });
});

onEverySwitch("entry --wait", (kind) => {
  test("returns when packets get the new verdict", { timeout: 120_000 }, async () => {
    const fleet = await startFleet(kind, { switches: { s1: {} } });
    await fleet.apply(endpoint("h1", "s1:1"), endpoint("h2", "s1:2"), FIREWALL, chain("h1", "fw", "h2"));
    const cli = (line) => run(join(fleet.folder, "controller", "admin.json"), line);
    await cli("entry add rules acl --match dstPort=80 --priority 1 --action deny --wait");
    fleet.send("s1:1", udp(80));
    await cli("entry delete rules acl --match dstPort=22 --priority 10 --wait");
    await fleet.expectDelivery("s1:1", udp(22), "s1:2");
    expect(fleet.portsOf(udp(80))).toEqual([]);
  });
});
