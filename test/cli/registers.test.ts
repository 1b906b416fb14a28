import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { complete } from "../../cli/commands/completion.ts";
import { COMMAND_NAMES, createProgram } from "../../cli/program.ts";
import { writeAccess } from "../../client/access-file.ts";
import { connect } from "../../client/index.ts";
import { clientOf, list } from "../../client/rpc.ts";
import { fromBytes } from "../../p4/bytes.ts";
import { unpackEntities } from "../../p4/entries/encode.ts";
import { nameOf } from "../../p4/p4info/lookup.ts";
import { cellTypeOf } from "../../p4/p4info/registers.ts";
import { unpackProgram } from "../../p4/program.ts";
import { emptyImage, packPages, setCells } from "../../p4/registers/image.ts";
import { AgentService, Health_State } from "../../proto/gen/p4fleet/v1/agent_pb.ts";
import { issue, startLoneController } from "../support/lone-controller.ts";
import { config, deployment, endpoint, nf, rule } from "../support/manifests.ts";
import { scratchFolder } from "../support/scratch.ts";
import { traceOn, uploaded } from "../trace/agreement.ts";

const SWITCH = "switch-7.internal:9559";
const PAGES_PER_PART = 1000;
const { packed, p4File } = uploaded("cells");
const { p4info } = unpackProgram(packed);

/** An agent with no switch, which keeps registers in memory. A test may set `answer` to make it say something else. */
async function startFakeAgent({ agent: access }) {
  const credential = "s1".repeat(16);
  await clientOf(AgentService, access).join({ name: "s1", credential });
  const [client, hangUp] = [clientOf(AgentService, { ...access, token: credential }), new AbortController()];
  onTestFinished(() => hangUp.abort());
  const shapes = p4info.registers.map((each) => ({ name: nameOf(each), size: each.size, ...cellTypeOf(p4info, each) }));
  const images = new Map();
  const agent = { client, requests: [], clockUs: 5_000_000n, hangUp: () => hangUp.abort() };

  function serve({ uid, request: { case: kind, value } }) {
    if (!images.has(uid)) images.set(uid, emptyImage(shapes));
    const registers = [...images.get(uid).values()];
    if (kind === "writeRegister") {
      for (const each of registers.filter(({ name }) => !value.name || name === value.name))
        setCells(each, value.index, fromBytes(value.value));
      return { done: true };
    }
    const [from, to] = [Number(value.cursor), Number(value.cursor) + PAGES_PER_PART];
    return {
      state: {
        registers: registers.map((each) => packPages(each, [...each.pages.keys()].slice(from, to))),
        first: from === 0,
        more: registers.some(({ pages }) => pages.size > to),
        cursor: String(to),
        clockUs: agent.clockUs,
      },
    };
  }
  const report = ({ generation, residents }) =>
    client.report({
      description: { arch: "v1model", switchAddress: SWITCH, capacity: { slots: 4 }, features: ["state"] },
      health: { state: Health_State.READY },
      generation,
      residents: residents.map(({ uid }) => ({ uid, loaded: true, portable: true })),
    });
  (async () => {
    for await (const { message } of client.follow({}, { signal: hangUp.signal })) {
      if (message.case === "assignment") agent.assignment = message.value;
      if (message.case !== "query") await report(agent.assignment);
      else if (!message.value.request.case) await client.answer({ id: message.value.id });
      else {
        agent.requests.push(message.value.request);
        await client.answer({ id: message.value.id, ...(agent.answer ?? serve(message.value)) });
      }
    }
  })().catch(() => {});
  return agent;
}

/** `x` runs cells.p4 in namespace `default`, and the packets of `h1` cross it to `h2`. */
async function start(...manifests) {
  const controller = await startLoneController();
  const agent = await startFakeAgent(controller);
  const x = nf("x", { p4File, allowStateReset: true, configRef: "start" });
  const ends = [endpoint("h1", "s1:1"), endpoint("h2", "s1:2"), rule("in", "h1", "x:in"), rule("out", "x:out", "h2")];
  const initial = config("start", {
    registers: [
      { name: "small", value: 7 },
      { name: "small", index: 3, value: 8 },
    ],
  });
  await controller.submit([x, initial, ...ends, ...manifests], { programs: [packed] });
  const isServing = ({ status }) => status.conditions.some((each) => each.type === "Serving" && each.status === "True");
  const wanted = 1 + manifests.reduce((sum, { spec }) => sum + (spec.replicas ?? 1), 0);
  await expect.poll(async () => (await list(controller.client, { kind: "nf" })).filter(isServing).length).toBe(wanted);

  const admin = join(controller.dataDir, "admin.json");
  return {
    ...controller,
    agent,
    config: admin,
    run: (line, file = admin) => run(`${line} --config ${file}`),
    async configOf(holder) {
      const file = join(scratchFolder(), "access.json");
      writeAccess(file, { ...(await issue(controller.admin, holder)), namespace: holder.namespace });
      return file;
    },
    audited: () =>
      readFileSync(join(controller.dataDir, "audit.jsonl"), "utf8")
        .split("\n")
        .filter((line) => line.includes("-register"))
        .map((line) => JSON.parse(line)),
  };
}

async function run(line) {
  const [args, log] = [line.split(" "), vi.spyOn(console, "log").mockImplementation(() => {})];
  try {
    await (await createProgram(args[0])).parseAsync(args, { from: "user" });
    return log.mock.calls.join("\n");
  } finally {
    log.mockRestore();
  }
}

test("cells are set, listed and reset by the program's own names", async () => {
  const { run, agent } = await start();
  const cells = async (words = "") => JSON.parse(await run(`registers x ${words}-o json`));
  expect(await cells()).toEqual({ registers: [] });
  expect(await run("registers x seen")).toBe("Every cell of seen is zero.");

  expect(await run("registers x seen --index 31 --set 3")).toBe("x: seen[31] set to 3");
  await run("registers nf/x CellsIngress.wide --index 0x20 --set 0xabc");
  await run("registers x offsets --set -2");
  await run("registers x offsets --index 1 --reset");
  expect(await cells("seen ")).toEqual({ registers: [{ register: "seen", index: 31, value: "3" }] });
  expect(await run("registers x")).toBe(
    [
      "REGISTER   INDEX   VALUE",
      "seen       31      3",
      "wide       32      0xabc",
      "offsets    0       -2",
      "offsets    2       -2",
      "offsets    3       -2",
    ].join("\n"),
  );
  expect(parse(await run("registers x wide -o yaml")).registers).toEqual([
    { register: "wide", index: 32, value: "2748" },
  ]);
  expect(await run("registers x seen --index 30")).toMatch(/\nseen +30 +0$/);
  expect(await cells("seen --index 30 ")).toEqual({ registers: [] });
  expect(await run("registers x --index 31")).toMatch(
    /\nflags +31 +0\nsmall +31 +0\nseen +31 +3\nwide +31 +0\nstamps +31 +0$/,
  );

  await run("registers x offsets --reset");
  expect((await cells()).registers).toHaveLength(2);
  expect(await cells("--reset ")).toEqual({ registers: [] });
  expect(agent.requests.filter(({ value }) => value.exact)).toEqual([]);
});

test("a bad name, index or value is refused with what would be valid, and the agent hears nothing", async () => {
  const { run, agent, audited, client } = await start();
  const refusals = {
    "x nothing": "use one of flags, small, seen, wide, offsets, stamps",
    "x sen --set 1": "did you mean seen?",
    "x seen --index 40": "use one from 0 to 39",
    "x seen --index -1 --set 1": "use one from 0 to 39",
    "x seen --index 1.5 --reset": "use one from 0 to 39",
    "x seen --index 4294967296 --set 1": "use one from 0 to 39",
    "x --index 200000": "use one from 0 to 199999",
    "x flags --set 2": "use a value from 0 to 1",
    "x --set 0": "name the register to write; use one of flags, ",
    "x --index 1 --reset": "name the register to write",
    y: "there is no NetworkFunction called y in namespace default; did you mean x?",
    "flowrule/in": "a FlowRule has no registers",
    "a/b/c": "names no NF",
  };
  for (const [words, remedy] of Object.entries(refusals))
    await expect(run(`registers ${words}`), words).rejects.toThrow(remedy);
  const selection = { reference: { name: "x" } };
  await expect(client.writeRegisters({ selection })).rejects.toThrow("give a value to set, or ask for a reset");
  await expect(client.readRegisters({ selection, cursor: "0".repeat(2000) })).rejects.toThrow("this cursor is not");
  expect([agent.requests, audited()]).toEqual([[], []]);
});

test("the typed client reads a large register in parts, and gives bigints", async () => {
  const { config, agent } = await start();
  const fleet = connect({ config });
  await fleet.writeRegister("x", { register: "stamps", value: "10.0.0.1" });
  await fleet.writeRegister("x", { register: "wide", index: 0, value: 2n ** 383n });
  await fleet.resetRegisters("x", { register: "stamps", index: 5 });

  const cells = await fleet.readRegisters("x");
  expect(cells).toHaveLength(200_000);
  expect([cells[0], cells.at(-1)]).toEqual([
    { register: "wide", index: 0, value: 2n ** 383n },
    { register: "stamps", index: 199_999, value: 0x0a000001n },
  ]);
  expect(agent.requests.filter((request) => request.case === "readState")).toHaveLength(7);
  expect(await fleet.readRegisters("x", { register: "stamps", index: 100_000 })).toHaveLength(1);
  await fleet.resetRegisters("x");
  expect(await fleet.readRegisters("x")).toEqual([]);
});

test("a Deployment stands for its one serving replica, and one with several lists them", async () => {
  const spec = { p4File, allowStateReset: true };
  const { run } = await start(deployment("one", 1, spec), deployment("two", 2), deployment("none", 0, spec));
  expect(await run("registers deploy/one seen --set 1")).toMatch(/^one-\S+: every cell of seen set to 1$/);
  expect(await run("registers one seen --index 2")).toMatch(/seen +2 +1$/);
  const refusal = await run("registers deploy/two").catch(({ message }) => message);
  const [, replica] = /^two has 2 serving replicas.* name one of (two-\S+), two-\S+$/.exec(refusal);
  expect(await run(`registers ${replica}`)).toBe(`${replica} has no registers.`);
  await expect(run("registers deploy/none")).rejects.toThrow("none has no serving replica");
  await expect(run("registers deploy/x")).rejects.toThrow("there is no NetworkFunctionDeployment called x");
});

test("describe gives an NF's CPU port, which is stored only if it is written", async () => {
  const { run } = await start(nf("own", { cpuPort: 64 }), nf("none", { ports: { in: 255 } }), deployment("one", 1));
  expect(await run("describe nf x")).toMatch(/^CPU port: +255 \(the default\)$/m);
  expect(await run("describe nf own")).toMatch(/^CPU port: +64$/m);
  expect(await run("describe nf none")).toMatch(/^CPU port: +none, .*set cpuPort/m);
  expect(await run("get nf/x deploy/one -o json")).not.toContain("cpuPort");
});

test("counters and entries take a Deployment for its one serving replica too", async () => {
  const { run } = await start(deployment("one", 1), deployment("two", 2), deployment("none", 0));
  for (const name of ["deploy/one", "one"])
    expect(JSON.parse(await run(`counters ${name} -o json`)).name).toMatch(/^one-/);
  expect(JSON.parse(await run("entries deploy/one -o json"))).toEqual({ items: [] });
  await expect(run("counters deploy/two")).rejects.toThrow(/2 serving replicas.* name one of two-\S+, two-\S+$/);
  await expect(run("counters deploy/none")).rejects.toThrow("none has no serving replica");
  await expect(run("counters deploy/onne")).rejects.toThrow(/no NetworkFunctionDeployment .*did you mean one/);
});

test("a tenant reaches only its own NFs, a viewer only reads, and writes are audited", async () => {
  const { run, configOf, audited, agent } = await start();
  const owner = await configOf({ name: "alice", role: "tenant", namespace: "default" });
  const stranger = await configOf({ name: "bob", role: "tenant", namespace: "red" });
  const viewer = await configOf({ name: "screen", role: "viewer" });
  await run("registers x seen --index 1 --set 5", owner);
  await run(`registers x wide --set 0x${"f".repeat(96)}`, owner);
  expect(await run("registers x seen", viewer)).toMatch(/seen +1 +5$/);
  await expect(run("registers x --reset", viewer)).rejects.toThrow("permission denied");
  for (const words of ["x", "x --reset"]) {
    await expect(run(`registers ${words} -n default`, stranger)).rejects.toThrow("permission denied");
    await expect(run(`registers ${words}`, stranger)).rejects.toThrow(/called x in namespace red; there are none$/);
  }
  await run("registers x --reset");

  agent.answer = { error: `switch ${SWITCH} does not answer` };
  await expect(run("registers x")).rejects.toThrow(SWITCH);
  for (const words of ["x", "x seen --reset"])
    await expect(run(`registers ${words}`, owner)).rejects.toThrow(/^(?!.*switch-7).*ask an admin why$/);
  agent.answer = { error: "the pipeline has no way to them", refused: true };
  for (const words of ["x", "x seen --reset"])
    await expect(run(`registers ${words}`, owner)).rejects.toThrow(
      /^the registers of x cannot be reached: the pipeline/,
    );

  const about = { format: 1, time: expect.any(String), kind: "NetworkFunction", namespace: "default", name: "x" };
  const alice = { ...about, by: "alice", role: "tenant" };
  expect(audited()).toEqual([
    { ...alice, verb: "set-register", register: "seen", index: 1, value: "5" },
    { ...alice, verb: "set-register", register: "wide" },
    { ...about, by: "admin", role: "admin", verb: "reset-registers" },
    { ...alice, verb: "reset-registers", register: "seen", outcome: "unknown" },
  ]);
});

test("a write whose outcome is unknown is not repeated, even by a client that knows several controllers", async () => {
  const { admin, agent } = await start();
  const config = join(scratchFolder(), "several.json");
  writeAccess(config, { ...admin, others: [admin.address.replace("127.0.0.1", "localhost")] });
  agent.answer = { error: "the switch did not answer" };
  await expect(connect({ config }).writeRegister("x", { register: "seen", value: 1 })).rejects.toMatchObject({
    code: "unavailable",
    message: expect.stringContaining("was not confirmed"),
  });
  expect(agent.requests).toHaveLength(1);
});

test("an agent of the first release, and one that has gone, are refused with the reason", async () => {
  const { run, agent, audited } = await start();
  agent.answer = {};
  for (const words of ["x", "x --reset"])
    await expect(run(`registers ${words}`)).rejects.toThrow(/too old.*upgrade it/);
  expect(audited()).toEqual([]);
  agent.hangUp();
  await expect(run("registers x")).rejects.toThrow("its agent is not connected");
});

test("the shell completes NFs, Deployments and registers, and asks no switch", async () => {
  const { config, agent } = await start(deployment("pool", 1));
  const words = (...typed) =>
    complete(["registers", "--config", config, ...typed], { names: COMMAND_NAMES, createProgram });
  expect(await words("x")).toEqual(["x"]);
  expect(await words("deploy/")).toEqual(["deploy/pool"]);
  expect(await words("x", "s")).toEqual(["seen", "small", "stamps"]);
  expect(await words("x", "seen", "")).toEqual([]);
  expect(await words("x", "--re")).toEqual(["--reset"]);
  expect(agent.requests).toEqual([]);
});

test("a config's registers reach the agent in order, across chunks, and a bad one is refused at its line", async () => {
  const { submit, agent, run } = await start();
  const cells = Array.from({ length: 5000 }, (_, at) => ({ name: "stamps", index: 4999 - at, value: at }));
  const next = config("start", { registers: [{ name: "stamps", value: 1 }, ...cells] });
  expect(JSON.parse((await submit([next], { dryRun: true })).plan).entries).toEqual([]);
  expect((await submit([next])).warnings).toEqual([expect.stringContaining("only when an NF starts with no state")]);
  await expect.poll(() => agent.assignment.residents[0].entries.length).toBeGreaterThan(1);
  const blobs = await Promise.all(
    agent.assignment.residents[0].entries.map((digest) => agent.client.getBlob({ digest })),
  );
  const indexes = blobs
    .flatMap(({ content }) => unpackEntities(content))
    .map(({ entity }) => entity.value.index?.index);
  expect(indexes).toEqual([undefined, ...cells.map(({ index }) => BigInt(index))]);
  expect(await run("get config start -o wide")).toMatch(/REGISTERS.*\n.* 5001 /);

  const file = join(scratchFolder(), "start.yaml");
  const head = "apiVersion: p4fleet/v1\nkind: NetworkFunctionConfig\nmetadata: { name: start }\nspec:\n  registers:\n";
  writeFileSync(file, `${head}    - name: small\n      value: 512\n`);
  await expect(run(`apply -f ${file}`)).rejects.toThrow(/start\.yaml:7.*use a value from 0 to 511/s);
});

const frameFor = (index) => `${"02".repeat(12)}9000${index.toString(16).padStart(8, "0")}`.padEnd(200, "0");

test("a trace starts from the live registers and clock, shows each access, and writes nothing", async () => {
  const { run, client, agent } = await start();
  await run("registers x seen --index 3 --set 41");
  await run("registers x offsets --set -2");
  await run("registers x stamps --index 5 --set 9");
  agent.requests.length = 0;

  const traced = await traceOn(client, "h1", { hex: frameFor(3) });
  expect(traced.text).toMatch(/reads +small\[3\] = 0\n +reads +seen\[3\] = 41\n +writes +seen\[3\] = 42\n/);
  expect(traced.all("read")).toContainEqual({ kind: "read", register: "offsets", index: 3, value: "-2" });
  const times = traced.all("change").filter(({ field }) => field.endsWith("_time"));
  expect(times.map(({ to }) => BigInt(to))).toEqual([agent.clockUs, agent.clockUs]);
  expect((await traceOn(client, "h1", { hex: frameFor(5) })).text).toMatch(
    /reads +offsets\[5\] is outside its 4 cells, so nothing happens\n +reads +stamps\[5\] = 9\n/,
  );
  expect(agent.requests.map((request) => request.case)).toEqual(["readState", "readState"]);
});

test("a trace of an NF that cannot be read starts from its config's values, and says why", async () => {
  const { client, agent } = await start();
  agent.answer = {};
  const traced = await traceOn(client, "h1", { hex: frameFor(3) });
  expect(traced.text).toMatch(/reads +small\[3\] = 8\n/);
  expect(traced.notes[1]).toMatch(/^The registers of x start empty, but for its config's values, because .* too old/);
  expect((await traceOn(client, "h1", { hex: frameFor(4) })).text).toMatch(/reads +small\[4\] = 7\n/);
});
