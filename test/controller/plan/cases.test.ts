import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { packagePath } from "../../../base/package-path.ts";
import { formatPlan } from "../../../cli/print/plan.ts";
import type { Plan } from "../../../controller/engine/plan/outcome.ts";
import { plan } from "../../../controller/engine/plan/plan.ts";
import { loadPlugins } from "../../../controller/scheduler/plugins.ts";
import { loadManifests } from "../../../input/manifests.ts";
import { manifest, nf } from "../../support/manifests.ts";

interface Case {
  file: string;
  at?: string;
  on?: Record<string, string[]>;
  pending?: Record<string, string>;
  refused?: string[];
  load?: Record<string, number>;
  unused?: string[];
  together?: [string, string][];
  cost?: number;
}

const NOW = "2030-01-10T07:00:00Z";
const CASES: Case[] = JSON.parse(readFileSync(packagePath("test/cases/expected.json"), "utf8"));
/** Beyond this many targets, a cost may be a little above the best known. */
const EXACT_UP_TO = 40;

async function planFile(file: string, at = NOW): Promise<Plan> {
  const { manifests, programs, locate } = await loadManifests([packagePath(file)]);
  return (await plan(manifests, { atMs: Date.parse(at), programs }).catch((error) => Promise.reject(locate(error))))
    .plan;
}

test.each(CASES)("case %# gives the plan that $file expects", async (wanted) => {
  const planning = planFile(`test/cases/${wanted.file}`, wanted.at);
  for (const word of wanted.refused ?? []) await expect(planning).rejects.toThrow(word);
  if (wanted.refused) return;

  const { placements, pending, graphs } = await planning;
  const on = (name: string) => placements.flatMap(({ workload, target }) => (workload === name ? target : [])).sort();
  const load: Record<string, number> = {};
  for (const { target } of placements) load[target] = (load[target] ?? 0) + 1;
  for (const [workload, targets] of Object.entries(wanted.on ?? {})) expect(on(workload)).toEqual(targets);
  expect(Object.fromEntries(pending.map(({ workload, reason }) => [workload, reason]))).toEqual(
    Object.fromEntries(
      Object.entries(wanted.pending ?? {}).map(([name, word]) => [name, expect.stringContaining(word)]),
    ),
  );
  if (wanted.load) expect(load).toEqual(wanted.load);
  for (const target of wanted.unused ?? []) expect(load[target]).toBeUndefined();
  for (const [a, b] of wanted.together ?? []) expect(on(a)).toEqual(on(b));
  if (wanted.cost === undefined) return;
  const isLarge = Number(/-(\d+)t-/.exec(wanted.file)?.[1]) > EXACT_UP_TO;
  if (isLarge) expect(graphs[0]?.cost).toBeLessThanOrEqual(wanted.cost * 1.02);
  else expect(graphs[0]?.cost).toBeCloseTo(wanted.cost);
});

test("a refusal points at its own line, though leases and targets are submitted first", async () => {
  await expect(planFile("test/cases/workload-invalid.yaml")).rejects.toThrow(/workload-invalid\.yaml:10\b/);
});

test("the examples do what their comments say", async () => {
  await loadPlugins([packagePath("examples/plugins/power.mjs")]);
  const targetsIn = async (name: string) =>
    (await planFile(`examples/scheduling/${name}.yaml`)).placements.map(({ target }) => target).join();
  expect(await Promise.all(["graph", "policies", "plugin"].map(targetsIn))).toEqual([
    "s1,s1,s3",
    "west1,west1",
    "lean",
  ]);
  expect(formatPlan(await planFile("examples/scheduling/graph.yaml"))).toMatch(/Graph edge, cost 400 \(optimal\)/);
});

test("a lease that starts now starts at the time of the plan, whenever the others did", async () => {
  const lease = (name: string, start: string, end: string) =>
    manifest("Lease", name, {
      start,
      end,
      reservations: [{ id: name, resourceType: "physical_host", min: 1, max: 1 }],
    });
  const manifests = [
    manifest("P4Target", "s1", {}),
    lease("past", "2030-01-01 00:00", "2030-01-02 00:00"),
    lease("present", "now", "2030-02-01 00:00"),
    nf("a", { reservation: "present" }),
  ];
  expect((await plan(manifests, { atMs: Date.parse(NOW) })).plan.placements).toHaveLength(1);
});
