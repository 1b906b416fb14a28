import { execFile } from "node:child_process";
import { join } from "node:path";
import { pino } from "pino";
import { describe, expect, onTestFailed, onTestFinished } from "vitest";
import { packagePath } from "../../base/package-path.ts";
import { availableSwitchKinds } from "../../bmv2/lab/local-switch.ts";
import { LocalFleet } from "../../cli/demo/local-fleet.ts";
import { inspect } from "../../cli/inspect.ts";
import { formatResources } from "../../cli/print/columns.ts";
import { list } from "../../client/rpc.ts";
import { hasCondition, waitFor, waitUntilInEffect } from "../../client/waiting.ts";

const TIMEOUT_MS = 40_000;

/** Runs a suite on the embedded switch and on BMv2, or says that BMv2 was skipped. */
export function onEverySwitch(title, suite) {
  for (const kind of ["embedded", "bmv2"]) {
    const isThere = availableSwitchKinds().includes(kind);
    describe.skipIf(!isThere)(`${title}, on ${kind}${isThere ? "" : " (simple_switch_grpc is not on PATH)"}`, () =>
      suite(kind),
    );
  }
}

/** Runs the built command, and resolves however it ends. */
export function p4fleet(args, { input = "", env = {}, cwd } = {}) {
  return new Promise((resolve) => {
    const options = { cwd, env: { ...process.env, ...env }, maxBuffer: 1 << 26 };
    const child = execFile(
      process.execPath,
      [packagePath("dist/cli/main.js"), ...args],
      options,
      (error, stdout, stderr) => resolve({ status: error?.code ?? 0, stdout, stderr }),
    );
    child.stdin.on("error", () => {}).end(input);
  });
}

export const TRIANGLE = {
  switches: { s1: {}, s2: {}, s3: {} },
  cables: [
    ["s1:11", "s2:11"],
    ["s2:12", "s3:12"],
    ["s1:13", "s3:13"],
  ],
};

/** A real controller, agents and switches, which end with the test. */
export async function startFleet(kind, { switches, cables = [] } = TRIANGLE) {
  const frames = [];
  const logLines = [];
  const fleet = await LocalFleet.start({
    kind,
    // No test waits for a switch to be given up on for its silence, and a loaded machine can be slow.
    switches: Object.fromEntries(
      Object.entries(switches).map(([name, options]) => [name, { silenceMs: 30_000, ...options }]),
    ),
    cables,
    log: pino({ base: undefined }, { write: (line) => logLines.push(line) }),
    onFrame: (port, frame) => frames.push({ port, frame: Buffer.from(frame) }),
  });
  const { client } = fleet;
  let lastState = "";
  onTestFinished(async ({ task }) => {
    if (task.result?.state === "fail") {
      const kinds = ["P4Target", "Link", "NetworkFunction", "FlowRule"];
      const tables = await Promise.all(
        kinds.map((kind) => list(client, { kind }).then((all) => formatResources(all, { wide: true }), String)),
      );
      lastState = tables.join("\n");
    }
    await fleet.stop();
  });
  onTestFailed(() => console.error(`${logLines.join("")}\n${lastState}`));

  const live = Object.assign(fleet, {
    frames,
    logLines,
    list: (kind, namespace) => list(client, { kind, namespace }),
    get: async (kind, name, namespace = "default") => (await list(client, { kind, name, namespace }))[0],
    inspect: async (kind, name) => (await inspect(client, { kind, name, namespace: "default" }, true))[0],
    cli: (args, options) => p4fleet([...args, "--config", join(fleet.folder, "controller", "admin.json")], options),
    /** Packed programs, which go with every apply. */
    programs: [],
    submit: (...manifests) =>
      client.apply({ resources: manifests.flat().map((each) => JSON.stringify(each)), programs: live.programs }),
    resets: async () =>
      (await live.list("Event")).flatMap(({ reason, message }) => (reason === "StateReset" ? message : [])),
    async apply(...manifests) {
      const { results } = await live.submit(...manifests);
      await waitUntilInEffect(
        client,
        results.map(({ reference }) => reference),
        TIMEOUT_MS,
      );
    },
    async delete(kind, name) {
      await client.delete({ references: [{ kind, name }] });
      await live.sync();
    },
    sync: () => client.sync({}, { signal: AbortSignal.timeout(TIMEOUT_MS) }),
    until: (kind, name, type = "Ready") =>
      waitFor(
        client,
        [{ kind, name, namespace: kind === "P4Target" ? undefined : "default" }],
        hasCondition(type),
        AbortSignal.timeout(TIMEOUT_MS),
      ),
    /** The ports at which a frame has come out unchanged. */
    portsOf: (frame) => frames.filter((each) => each.frame.equals(frame)).map(({ port }) => port),
    async expectDelivery(from, frame, to) {
      fleet.send(from, Buffer.from(frame));
      await expect.poll(() => live.portsOf(frame)).toEqual([to]);
    },
    /** A drop is seen by the counter that it raises. */
    async expectDrop(from, frame, count) {
      const before = await count();
      fleet.send(from, Buffer.from(frame));
      await expect.poll(count).toBe(before + 1);
      expect(live.portsOf(frame)).toEqual([]);
    },
    droppedBy: (rule) => async () => (await live.inspect("FlowRule", rule)).traffic.droppedPackets,
    unmatchedOn: (target) => async () => (await live.inspect("P4Target", target)).losses.noRule ?? 0,
  });

  await Promise.all(Object.keys(switches).map((name) => live.until("P4Target", name)));
  const probed = cables.filter((ends) => ends.every((end) => switches[end.split(":")[0]].mode !== "dedicated"));
  await expect
    .poll(async () => (await live.list("Link")).filter(({ status }) => status.phase === "Up").length)
    .toBe(probed.length);
  return live;
}
