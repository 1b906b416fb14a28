import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { FABRIC_MTU, interfaceAt } from "../../bmv2/lab/network.ts";
import { killRecorded } from "../../bmv2/lab/recorded-process.ts";
import { runTool } from "../../bmv2/lab/run-tool.ts";
import { findLinks, type LabLink } from "../../bmv2/lab/topology.ts";
import { type Lab, requireLab } from "../../cli/lab/folder.ts";
import { startParts } from "../../cli/lab/lifecycle.ts";
import { findPart } from "../../cli/lab/parts.ts";
import { isCurrentlyTrue } from "../../resources/conditions.ts";
import { startTrafficLab, type TrafficLab } from "../../test/mininet/services/traffic-lab.ts";
import { endpoint, nf, rule } from "../../test/support/manifests.ts";

/*
 *   h1 - s1 - s2 - s3 - s4 - s5 - h2       The firewall is on s5, so h1 reaches it by four hops. Every switch of the
 *          \    \   |   /    /             line has a slower link to x, which only detours use. A rule that carries
 *           `----`- x -'----'              nothing crosses the one from s3, so that s3 has three protected links.
 */
export const LINE = ["s1", "s2", "s3", "s4", "s5"];

const TOPOLOGY = {
  switches: Object.fromEntries([...LINE, "x"].map((name) => [name, {}])),
  links: [
    { a: "h1", b: "s1" },
    { a: "h2", b: "s5" },
    ...LINE.slice(1).map((b, at) => ({ a: LINE[at], b })),
    ...LINE.map((a) => ({ a, b: "x", bandwidth: "100Mbps" })),
  ],
};

const WORKLOAD = [
  nf("fw", { p4File: "builtin:firewall", targetName: "s5" }),
  ...[rule("from-h1", "h1", "fw:in"), rule("to-h2", "fw:out", "h2")],
  ...[rule("from-h2", "h2", "fw:out"), rule("to-h1", "fw:in", "h1")],
  ...[endpoint("e1", "s3:30"), endpoint("e2", "x:30"), rule("idle", "e1", "e2")],
];

/** Fills a frame of 1,514 bytes. */
const FULL_SIZE_BYTES = 1472;

export interface Site extends TrafficLab {
  readonly record: Lab;
  linkOf(a: string, b: string): LabLink;
  /** Waits until the line's Links are Up and carry the traffic again, and their detours are in this phase. */
  settle(phase: "Ready" | undefined): Promise<void>;
  /** Has the controller forget Links' failures, so that flap damping does not put off the next trial. */
  forgive(): Promise<void>;
  /** Declares an MTU for the Links to x. With one that is too small they carry paths, but no detour. */
  declareSideMtu(mtu: number): Promise<void>;
}

export async function startSite(): Promise<Site> {
  const lab = await startTrafficLab("bmv2", TOPOLOGY, { window: Infinity, graceMs: 300, bytes: FULL_SIZE_BYTES });
  const { view, client } = lab;
  const apply = (manifests: object[]) => client.apply({ resources: manifests.map((each) => JSON.stringify(each)) });
  const isSide = ({ metadata }) => metadata.name.endsWith("-x");
  const redeclare = ({ apiVersion, kind, metadata: { name }, spec }, change: object) => {
    return { apiVersion, kind, metadata: { name }, spec: { ...spec, ...change } };
  };
  try {
    const record = requireLab(dirname(dirname((await lab.driver.status()).config)));
    await apply(WORKLOAD);
    return {
      ...lab,
      record,
      linkOf: (a, b) => findLinks(record.topology, a, b)[0],
      async settle(phase) {
        await view.until(`the line is Up, and its detours are ${phase}`, () => {
          const [line, rules] = [view.all("Link").filter((each) => !isSide(each)), view.all("FlowRule")];
          const hops = rules.flatMap(({ status }) => status.route?.branches[0]?.legs[0]?.crossings ?? []);
          return (
            line.every(({ status }) => status.phase === "Up" && status.detour?.phase === phase) &&
            rules.every((each) => isCurrentlyTrue(each, "Ready") && !each.status.spareLegs?.length) &&
            hops.length === 2 * (LINE.length - 1) + 1 &&
            hops.filter(({ to }) => to === "x").length === 1
          );
        });
      },
      async forgive() {
        const failed = () => view.all("Link").filter(({ status }) => status.failures);
        await apply(failed().map((link) => redeclare(link, { a: link.spec.b, b: link.spec.a })));
        await view.until("every Link is new", () => failed().length === 0);
      },
      async declareSideMtu(mtu) {
        await apply(view.all("Link").flatMap((each) => (isSide(each) ? redeclare(each, { mtu }) : [])));
      },
    };
  } catch (error) {
    await lab.dispose();
    throw error;
  }
}

/** A link that runs through a Linux bridge, whose ports can be set down without freezing BMv2. */
export interface Bridge {
  /** Takes the carrier from the link's end `a` alone, or gives it back. */
  setCarrier(isOn: boolean): Promise<unknown>;
  remove(): Promise<unknown>;
}

/** Puts a bridge, in a namespace of its own, into a link. The switches at its ends are restarted, to open the new interfaces. */
export async function insertBridge({ record }: Site, { a, b }: LabLink): Promise<Bridge> {
  const namespace = `${record.id}bridge`;
  const inside = (...args: string[]) => runTool("ip", "-netns", namespace, "link", ...args);
  const parts = (role: string) => [a, b].map(({ node }) => findPart(record, `${role}/${node}`));
  await Promise.all([...parts("agent"), ...parts("switch")].map(killRecorded));
  await runTool("ip", "link", "delete", interfaceAt(record, a).interface);
  await runTool("ip", "netns", "add", namespace);
  await runTool("ip", "netns", "exec", namespace, "sysctl", "-qew", "net.ipv6.conf.default.disable_ipv6=1");
  await inside("add", "bridge0", "type", "bridge", "mcast_snooping", "0");
  for (const [at, end] of [a, b].entries()) {
    const [name, mtu] = [interfaceAt(record, end).interface, ["mtu", `${FABRIC_MTU}`]];
    await runTool("ip", "link", "add", name, ...mtu, "type", "veth", "peer", `port${at}`, ...mtu, "netns", namespace);
    await runTool("sysctl", "-qew", `net.ipv6.conf.${name}.disable_ipv6=1`);
    await runTool("ip", "link", "set", name, "arp", "off", "up");
    await inside("set", `port${at}`, "master", "bridge0", "up");
  }
  await inside("set", "bridge0", "up");
  await startParts([...parts("switch"), ...parts("agent")], AbortSignal.timeout(60_000));
  await sleep(3000);
  return {
    setCarrier: (isOn) => inside("set", "port0", isOn ? "up" : "down"),
    remove: () => runTool("ip", "netns", "delete", namespace),
  };
}
