import { dirname } from "node:path";
import type { Lab } from "../../cli/lab/folder.ts";
import { requireLab } from "../../cli/lab/folder.ts";
import { isServing } from "../../controller/reconcilers/steering/serving.ts";
import { isCurrentlyTrue, isTrue } from "../../resources/conditions.ts";
import { startTrafficLab, type TrafficLab } from "../../test/mininet/services/traffic-lab.ts";

/** The switches that may hold the chain's function. Each has a link to both edges. */
export const MIDDLES = ["m1", "m2", "m3", "m4", "m5"];
const EDGES = ["west", "east"];

const TOPOLOGY = {
  switches: {
    ...Object.fromEntries(EDGES.map((name) => [name, {}])),
    ...Object.fromEntries(MIDDLES.map((name) => [name, { labels: { tier: "middle" } }])),
  },
  links: [{ a: "h1", b: "west" }, { a: "h2", b: "east" }, ...EDGES.flatMap((a) => MIDDLES.map((b) => ({ a, b })))],
};

const CHAIN = {
  kind: "ServiceGraph",
  name: "chain",
  spec: {
    functions: { firewall: { p4File: "builtin:firewall", targetSelector: { tier: "middle" } } },
    chain: ["h1", "firewall", "h2"],
  },
};

/** A lab in which `h1` reaches `h2` through one firewall, on one of the middle switches. */
export interface Site extends TrafficLab {
  /** For faults that are made in this process, so that no command's start takes CPU from the recovery. */
  readonly record: Lab;
  /** Leaves `name` as the only target that takes new NFs, and waits until it and its links are trusted. */
  makeHeir(name: string): Promise<void>;
  /** Waits until the firewall serves on `holder`, and the chain's only path runs straight through it. */
  settleOn(holder: string): Promise<void>;
}

export async function startSite(): Promise<Site> {
  const lab = await startTrafficLab("bmv2", TOPOLOGY, { window: Number.POSITIVE_INFINITY, graceMs: 300 });
  const { view } = lab;

  async function makeHeir(name: string): Promise<void> {
    const others = MIDDLES.filter((each) => each !== name);
    await lab.editTargets(others, { verb: "cordon", unschedulable: true });
    await lab.editTargets([name], { verb: "cordon", unschedulable: false });
    await view.until(`${name} and its links are trusted`, () => {
      const links = view.all("Link").filter(({ spec }) => spec.b.startsWith(`${name}:`));
      const isReady = view.all("P4Target").some((target) => target.metadata.name === name && isTrue(target, "Ready"));
      return isReady && links.every(({ status }) => status.phase === "Up");
    });
  }

  async function settleOn(holder: string): Promise<void> {
    await view.until(`the chain runs through ${holder} alone`, () => {
      const [nfs, rules] = [view.all("NetworkFunction"), view.all("FlowRule")];
      const legs = rules.flatMap(({ status }) => status.route?.branches.flatMap((branch) => branch.legs) ?? []);
      return (
        nfs.length === 1 &&
        nfs.every((nf) => isServing(nf) && nf.status.placement?.target === holder) &&
        rules.every((rule) => isCurrentlyTrue(rule, "Ready") && !rule.status.spareLegs?.length) &&
        legs.every(({ crossings }) => crossings.length === 1)
      );
    });
  }

  try {
    const { config } = await lab.driver.status();
    await lab.submit("apply", [CHAIN], "--wait");
    return { ...lab, record: requireLab(dirname(dirname(config))), makeHeir, settleOn };
  } catch (error) {
    await lab.dispose();
    throw error;
  }
}
