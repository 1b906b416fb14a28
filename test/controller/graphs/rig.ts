import { conditionOf, isCurrentlyTrue } from "../../../resources/conditions.ts";
import { manifest } from "../../support/manifests.ts";
import { SchedulerRig } from "../scheduler/rig.ts";

export const wire = (more: object = {}) => ({ p4File: "builtin:wire", ...more });
export const endpoint = (name: string, port: string) => manifest("Endpoint", name, { port });
export const graph = (name: string, spec: object) => manifest("ServiceGraph", name, spec);

export const cable = (a: string, b: string, bandwidth = "1Gbps", latency?: string) =>
  manifest("Link", [a, b].map((end) => end.split(":")[0]).join("-"), { a, b, bandwidth, latency });

/** A chain from `src` to `dst`, whose links all have `limits`. */
export function chain(functions: Record<string, object>, limits: object = {}, [from, to] = ["src", "dst"]) {
  const names = Object.keys(functions);
  const ports = [from, ...names.flatMap((name) => [`${name}:in`, `${name}:out`]), to];
  return {
    functions: Object.fromEntries(names.map((name) => [name, wire(functions[name])])),
    links: [...names, to].map((_, at) => ({ from: ports[2 * at], to: ports[2 * at + 1], ...limits })),
  };
}

export class GraphRig extends SchedulerRig {
  /** `src` is on s1 and `dst` on s3. The two are joined at 1Gbps, and by way of s2 at 100Mbps. */
  static async triangle(s1: number, s2: number, s3: number): Promise<GraphRig> {
    const rig = new GraphRig({ s1, s2, s3 });
    await rig.apply(
      cable("s1:10", "s2:10", "100Mbps", "1ms"),
      cable("s2:11", "s3:11", "100Mbps", "1ms"),
      cable("s1:12", "s3:12", "1Gbps", "10ms"),
      endpoint("src", "s1:1"),
      endpoint("dst", "s3:1"),
    );
    return rig;
  }

  graph = (name = "g") => this.get("ServiceGraph", name);
  isReady = (name = "g"): boolean => isCurrentlyTrue(this.graph(name), "Ready");
  problem = (name = "g"): string | undefined => conditionOf(this.graph(name), "Ready")?.message;
  paths = (name = "g"): string[] => this.graph(name).status.paths.map(({ targets }) => targets.join(">"));

  /** The graph's rules that leave a port, the highest priority first. */
  rulesFrom = (port: string) =>
    this.fleet
      .list("FlowRule")
      .filter(({ spec }) => spec.ingressPort === port)
      .sort((a, b) => b.spec.priority - a.spec.priority);

  /** The targets along which steering sends what leaves a port. */
  steered = (port: string): string[] =>
    (this.rulesFrom(port)[0]?.status.route?.branches ?? []).flatMap(({ from, legs }) =>
      legs.map(({ crossings }) => [from.target, ...crossings.map(({ to }) => to)].join(">")),
    );

  async setLink(name: string, phase: "Up" | "Down"): Promise<void> {
    this.fleet.put({ ...this.get("Link", name), status: { phase } });
    await this.settle();
  }
}
