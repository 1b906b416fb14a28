import { once } from "node:events";
import { createServer } from "node:http";
import { Code, ConnectError } from "@connectrpc/connect";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import { onTestFinished } from "vitest";
import { dashboardPages } from "../../controller/server/dashboard/pages.ts";
import { FleetService } from "../../proto/gen/p4fleet/v1/fleet_pb.ts";
import { Rig } from "../controller/workloads/rig.ts";
import { deployment, endpoint, link, manifest } from "../support/manifests.ts";

/** A chain of wires, with `bandwidth` on every link. */
export function chainGraph(name, [from, ...rest], bandwidth, functions = {}) {
  const [names, to] = [rest.slice(0, -1), rest.at(-1)];
  const ports = [from, ...names.flatMap((each) => [`${each}:in`, `${each}:out`]), to];
  return manifest("ServiceGraph", name, {
    functions: Object.fromEntries(names.map((each) => [each, { p4File: "builtin:wire", ...functions[each] }])),
    links: rest.map((_, at) => ({ from: ports[2 * at], to: ports[2 * at + 1], bandwidth })),
  });
}

/** The controller's real decisions on 200 targets: a ring of 10 cores, each with 3 hubs, and 160 leaves on those. */
export async function largeFleet() {
  const numbered = (prefix, count) => Array.from({ length: count }, (_, at) => `${prefix}${at}`);
  const [cores, hubs, leaves] = [numbered("core", 10), numbered("hub", 30), numbered("leaf", 160)];
  const rig = new Rig(Object.fromEntries([...cores, ...hubs, ...leaves].map((name) => [name, 4])));
  const ports = new Map();
  const port = (name) => `${name}:${ports.set(name, (ports.get(name) ?? 9) + 1).get(name)}`;
  const linkOf = (a, b, bandwidth) => link(`${a}-${b}`, port(a), port(b), { bandwidth });
  await rig.apply(
    ...cores.map((name, at) => linkOf(name, cores[(at + 1) % 10], "10Gbps")),
    ...hubs.map((name, at) => linkOf(name, cores[Math.floor(at / 3)], "1Gbps")),
    ...leaves.map((name, at) => linkOf(name, hubs[at % 30], "1Gbps")),
    ...[0, 7, 40, 52, 101, 118].map((at) => endpoint(`h${at}`, `leaf${at}:1`)),
  );
  for (const each of rig.fleet.list("Link")) {
    rig.fleet.put({ ...each, status: { phase: each.metadata.name === "leaf9-hub9" ? "Down" : "Up" } });
  }
  await rig.apply(
    chainGraph("video", ["h0", "fw", "nat", "h7"], "950Mbps"),
    chainGraph("backup", ["h40", "limit", "h52"], "700Mbps"),
    chainGraph("voice", ["h101", "mon", "h118"], "20Mbps"),
    deployment("probe", 120),
  );
  await rig.kill("leaf77");
  return rig.fleet;
}

/** Serves the dashboard over a fleet that has no switches, to a caller who is refused some kinds. Resolves to its URL. */
export async function stage(fleet, refused = [], beforeAnswer = (_reference) => {}) {
  const allow = (kind) => {
    if (refused.includes(kind)) throw new ConnectError(`a ${kind} is not for this token`, Code.PermissionDenied);
  };
  const api = connectNodeAdapter({
    routes: (router) =>
      router.service(FleetService, {
        async list({ reference: { kind, name, namespace } }) {
          allow(kind);
          await beforeAnswer({ kind, name });
          const listed = fleet.list(kind).filter(({ metadata }) => !namespace || metadata.namespace === namespace);
          const resources = name ? [] : listed.map((each) => JSON.stringify(each));
          return { resources, revision: BigInt(fleet.revision) };
        },
        inspect() {
          allow("Inspect");
          return { json: "[]" };
        },
      }),
  });
  const pages = new Map(dashboardPages());
  const server = createServer(async (request, response) => {
    const reply = await pages.get(request.url)?.get(new URLSearchParams());
    if (reply) response.writeHead(reply.status, reply.headers).end(reply.body);
    else api(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/dashboard/#token=any`;
}
