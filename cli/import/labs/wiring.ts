import { formatEnd, joinsSwitches, type LinkEnd, portsOf, type Topology } from "../../../bmv2/lab/topology.ts";
import type { Located, Manifest } from "../../../input/documents.ts";
import { API_VERSION } from "../../../resources/resource.ts";
import { linkName } from "../../lab/declarations.ts";
import type { NamedProgram } from "../importer.ts";
import type { CpuPort } from "./project.ts";

function manifest(kind: string, name: string, spec: object, where: string): Located<Manifest> {
  return { value: { apiVersion: API_VERSION, kind, metadata: { name }, spec }, locate: () => where };
}

/** A switch's program as an NF on that switch, with a port pN for each port N that has a link. */
export function functionOn(
  topology: Topology,
  name: string,
  { where, ...program }: NamedProgram,
  cpu: CpuPort | undefined,
): Located<Manifest> {
  const numbers = portsOf(topology, name).sort((a, b) => a - b);
  const ports = Object.fromEntries(numbers.map((port) => [`p${port}`, port]));
  const spec = { ...program, targetName: name, ports, ...(cpu && { cpuPort: cpu.port }), configRef: { name } };
  return {
    ...manifest("NetworkFunction", name, spec, where),
    locate: (path) => (cpu && path.includes("cpuPort") ? cpu.where : where),
  };
}

/**
 * An Endpoint or a Link for each link, and a rule each way along it. Between Dedicated targets the rules only describe
 * the links. They are what makes the same manifests work on Shared ones.
 */
export function wiringOf(topology: Topology, places: readonly string[]): Located<Manifest>[] {
  const portOf = ({ node, port }: LinkEnd): string => (port === undefined ? node : `${node}:p${port}`);
  return topology.cables.flatMap((link, at) => {
    const { a, b, bandwidthMbps, delayMs } = link;
    const where = places[at] ?? "";
    const rule = (from: string, to: string): Located<Manifest> =>
      manifest("FlowRule", `from-${from.replace(":", ".")}`, { ingressPort: from, actions: `OUTPUT=${to}` }, where);
    const spec = {
      a: formatEnd(a),
      b: formatEnd(b),
      bandwidth: bandwidthMbps && `${bandwidthMbps}Mbps`,
      latency: delayMs ? `${delayMs}ms` : undefined,
    };
    return [
      joinsSwitches(link)
        ? manifest("Link", linkName(topology, link), spec, where)
        : manifest("Endpoint", a.node, { port: formatEnd(b) }, where),
      rule(portOf(a), portOf(b)),
      rule(portOf(b), portOf(a)),
    ];
  });
}
