import { FABRIC_MTU } from "../../bmv2/lab/network.ts";
import { type Cable, formatEnd, joinsSwitches, type Topology } from "../../bmv2/lab/topology.ts";
import { API_VERSION } from "../../resources/resource.ts";

/** Named after its switches, and after its ports too where that would not tell two Links apart. */
export function linkName(topology: Topology, cable: Cable): string {
  const short = ({ a, b }: Cable): string => `${a.node}-${b.node}`;
  const isUnique = topology.cables.filter((other) => short(other) === short(cable)).length === 1;
  return isUnique ? short(cable) : [cable.a, cable.b].map(({ node, port }) => `${node}.${port}`).join("-");
}

/** The manifests that tell a controller about a lab: an Endpoint for each host, and a Link between switches. */
export function declarationsOf(topology: Topology): object[] {
  return topology.cables.map((cable) => {
    const { a, b, bandwidthMbps, delayMs } = cable;
    if (!joinsSwitches(cable)) return manifest("Endpoint", a.node, { port: formatEnd(b) });
    return manifest("Link", linkName(topology, cable), {
      a: formatEnd(a),
      b: formatEnd(b),
      bandwidth: bandwidthMbps === undefined ? undefined : `${bandwidthMbps}Mbps`,
      latency: delayMs === undefined ? undefined : `${delayMs}ms`,
      mtu: FABRIC_MTU,
    });
  });
}

const manifest = (kind: string, name: string, spec: object): object => ({
  apiVersion: API_VERSION,
  kind,
  metadata: { name },
  spec,
});
