// Applies each request as a ServiceGraph to the controller's engine, with switches that do as they are told.
import { at } from "../../controller/scheduler/solver/indexed.ts";
import { Rig } from "../../test/controller/workloads/rig.ts";
import { link, manifest } from "../../test/support/manifests.ts";
import type { Embedding, Method } from "./play.ts";
import type { Graph, Request } from "./workload.ts";

/** Enough that only CPU limits a target. */
const SLOTS = 64;
/** How long a graph may stay Pending before it counts as refused. The scheduler may put off a search by a millisecond. */
const GRACE_MS = 10;

export async function throughController(network: Graph): Promise<Method> {
  const rig = new Rig(Object.fromEntries(network.cpu.map((cpu, target) => [`t${target}`, { slots: SLOTS, cpu }])));
  await rig.apply(
    ...network.edges.map(({ a, b, mbps }, index) =>
      link(`l${index}`, `t${a}:${b + 1}`, `t${b}:${a + 1}`, { bandwidth: `${mbps}Mbps` }),
    ),
  );
  const names = new Map<Request, string>();
  const startMs = rig.fleet.now;
  let submitted = 0;

  async function withdraw(request: Request, name: string): Promise<void> {
    names.delete(request);
    await rig.delete("ServiceGraph", name);
  }

  /** Undefined unless every edge has its path. A request is connected, so the paths' ends give every target. */
  function embeddingOf({ edges }: Request, name: string): Embedding | undefined {
    const { paths } = rig.get("ServiceGraph", name).status;
    if (paths.length < edges.length) return undefined;
    const targets: number[] = [];
    for (const path of paths) {
      const { a, b } = at(edges, path.link);
      [targets[a], targets[b]] = [numberOf(at(path.targets, 0)), numberOf(at(path.targets, path.targets.length - 1))];
    }
    return { targets, paths: paths.toSorted((a, b) => a.link - b.link).map(({ cables }) => cables.map(numberOf)) };
  }

  return async ({ request, running }) => {
    for (const [each, name] of names) if (!running.has(each)) await withdraw(each, name);
    await rig.advance(Math.max(startMs + Math.round(1000 * request.arrival) - rig.fleet.now, 0));
    const name = `g${submitted++}`;
    names.set(request, name);
    await rig.apply(manifest("ServiceGraph", name, specOf(request)));
    if (!embeddingOf(request, name)) await rig.advance(GRACE_MS);
    if (!embeddingOf(request, name)) await withdraw(request, name);
    // The controller may have moved any of the others, or given them new paths.
    const embeddings = new Map<Request, Embedding>();
    for (const [each, eachName] of names) {
      const embedding = embeddingOf(each, eachName);
      if (!embedding) throw new Error(`graph ${eachName} has lost a path`);
      embeddings.set(each, embedding);
    }
    return embeddings;
  };
}

const numberOf = (name: string): number => Number(name.slice(1));

/** Function `fN` reaches function `fM` by its port `pM`. */
function specOf({ cpu, edges }: Request): object {
  const functions = cpu.map((amount, node) => {
    const peers = edges.flatMap(({ a, b }) => (a === node ? b : b === node ? a : []));
    const ports = Object.fromEntries(peers.map((peer) => [`p${peer}`, peer + 1]));
    return [`f${node}`, { p4File: "builtin:wire", ports, resources: { requests: { cpu: amount } } }];
  });
  const links = edges.map(({ a, b, mbps }) => ({
    from: `f${a}:p${b}`,
    to: `f${b}:p${a}`,
    bandwidth: mbps > 0 ? `${mbps}Mbps` : undefined,
  }));
  return { functions: Object.fromEntries(functions), links, spreadBy: "target" };
}
