import { FABRIC_MTU } from "../../bmv2/lab/network.ts";
import { formatEnd, type LabLink, type Topology } from "../../bmv2/lab/topology.ts";
import { API_VERSION } from "../../resources/resource.ts";

/** Names a Link after its switches, and after its ports too if they have several links. */
export function linkName(topology: Topology, link: LabLink): string {
  const short = ({ a, b }: LabLink): string => `${a.node}-${b.node}`;
  const isUnique = topology.cables.filter((other) => short(other) === short(link)).length === 1;
  return isUnique ? short(link) : [link.a, link.b].map(({ node, port }) => `${node}.${port}`).join("-");
}

/** The manifests that tell a controller about a lab: an Endpoint for each host, and a Link between switches. */
export function declarationsOf(topology: Topology): object[] {
  return topology.cables.map((link) => {
    const { a, b, bandwidthMbps, delayMs } = link;
    const host = topology.hosts.find(({ name }) => name === a.node);
    if (host) return manifest("Endpoint", host.name, { port: formatEnd(b) }, host.namespace);
    return manifest("Link", linkName(topology, link), {
      a: formatEnd(a),
      b: formatEnd(b),
      bandwidth: bandwidthMbps === undefined ? undefined : `${bandwidthMbps}Mbps`,
      latency: delayMs === undefined ? undefined : `${delayMs}ms`,
      mtu: FABRIC_MTU,
    });
  });
}

const manifest = (kind: string, name: string, spec: object, namespace?: string): object => ({
  apiVersion: API_VERSION,
  kind,
  metadata: { name, namespace },
  spec,
});
