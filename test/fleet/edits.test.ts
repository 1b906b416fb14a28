import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { createProgram } from "../../cli/program.ts";
import { connect } from "../../client/index.ts";
import { frame } from "../support/frames.ts";
import { onEverySwitch, startFleet } from "../support/live-fleet.ts";
import { config, denyPort, endpoint, manifest } from "../support/manifests.ts";
import { expectNoLoss } from "../support/stream.ts";

const ONE_SWITCH = { switches: { s1: {} } };
const HOSTS = [endpoint("h1", "s1:1"), endpoint("h2", "s1:2")];
const WIRE = { p4File: "builtin:wire" };
const NOWHERE = { targetSelector: { site: "new" } };
const graph = (functions) =>
  manifest("ServiceGraph", "g", { functions, chain: ["h1", ...Object.keys(functions), "h2"] });

onEverySwitch("a running graph", (kind) => {
  test("loses nothing to a function that fits nowhere, which the commands name and undo", async () => {
    const fleet = await startFleet(kind, ONE_SWITCH);
    await fleet.apply(HOSTS, graph({ a: WIRE }));
    const input = JSON.stringify(graph({ a: WIRE, x: { ...WIRE, ...NOWHERE } }));
    const run = (line) => fleet.cli(line.split(" "), { input });
    const named = expect.stringContaining("warning: graph g: function x is not in effect");

    await expectNoLoss(fleet, "s1:1", "s1:2", async () => {
      expect(await run("apply -f - --dry-run")).toMatchObject({ status: 0, stderr: named });
      expect(await run("apply -f -")).toMatchObject({ status: 0, stderr: named });
      const timedOut = expect.stringMatching(/timed out.*function x is not in effect/s);
      expect(await run("apply -f - --wait --timeout 2s")).toMatchObject({ status: 3, stderr: timedOut });
      const advice = expect.stringContaining("p4fleet rollout undo graph/g --to-revision 1");
      expect(await run("rollout status g")).toMatchObject({ status: 3, stderr: advice });
      expect((await run("rollout history graph/g")).stdout).toMatch(/^1 +yes +a +2 .*\n2 +no +a,x +3 /m);
      expect((await run("rollout undo graph/g --to-revision 1")).stdout).toBe("servicegraph/g rolled back\n");
      await fleet.until("ServiceGraph", "g");
    });
  });

  test("has its program and its config gain a table in one apply, and lose it in another", async () => {
    const fleet = await startFleet(kind, ONE_SWITCH);
    const firewall = { p4File: "builtin:firewall", configRef: "c" };
    const denied = async () => {
      const replica = (await fleet.list("NetworkFunction")).find(({ spec }) => spec.p4File === firewall.p4File);
      return (await fleet.inspect("NetworkFunction", replica.metadata.name)).entries[0].packets;
    };
    await fleet.apply(HOSTS, graph({ a: { ...WIRE, configRef: "c" } }), config("c", {}));
    await expectNoLoss(fleet, "s1:1", "s1:2", () => fleet.apply(graph({ a: firewall }), denyPort("c", 23)));
    await fleet.expectDrop("s1:1", frame({ dstPort: 23 }), denied);

    await fleet.submit(graph({ a: { ...WIRE, configRef: "c", ...NOWHERE } }), config("c", {}));
    await fleet.sync();
    await fleet.expectDrop("s1:1", frame({ dstPort: 23 }), denied);
    await fleet.apply(graph({ a: { ...WIRE, configRef: "c" } }), config("c", {}));
    await fleet.expectDelivery("s1:1", frame({ dstPort: 23 }), "s1:2");
  });
});

test("apply and undo name a function that finds no place only in a later step, and history does not hide it", async () => {
  const fleet = await startFleet("embedded", ONE_SWITCH);
  const config = join(fleet.folder, "controller", "admin.json");
  const typed = connect({ config });
  const lost = { ...WIRE, ...NOWHERE };
  await fleet.apply(HOSTS, graph({ a: WIRE }));
  const named = [expect.stringContaining("function a is not in effect as edited")];
  const unmatched = expect.stringContaining("matches no target");
  expect((await typed.apply([graph({ a: lost, x: WIRE })])).warnings).toEqual([unmatched, ...named]);

  const printed = [];
  for (const name of ["log", "error"]) vi.spyOn(console, name).mockImplementation((text) => printed.push(text));
  onTestFinished(() => vi.restoreAllMocks());
  const rollout = async (verb) =>
    (await createProgram("rollout")).parseAsync(["rollout", verb, "g", "--config", config], { from: "user" });
  await rollout("history");
  expect(printed.pop()).toMatch(/^2 +partly +a,x /m);
  await fleet.apply(graph({ a: WIRE, x: WIRE }));
  await rollout("undo");
  expect(printed).toEqual([unmatched, "servicegraph/g rolled back", ...named]);

  const { warnings } = await typed.apply([graph({ a: WIRE, x: { ...lost, strategy: { type: "Recreate" } } })]);
  expect(warnings).toEqual([unmatched, expect.stringContaining("function x has no target")]);
});
