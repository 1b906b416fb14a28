import { existsSync } from "node:fs";
import { joinsSwitches } from "../../bmv2/lab/topology.ts";
import { readAccess } from "../../client/access-file.ts";
import { connectTo, type FleetClient, list } from "../../client/rpc.ts";
import { hasCondition } from "../../client/waiting.ts";
import { declarationsOf, linkName } from "./declarations.ts";
import { adminConfig, type Lab } from "./folder.ts";
import { waitWhileRunning } from "./lifecycle.ts";
import { controllerPart, fleetParts } from "./parts.ts";

export const connectToLab = (lab: Lab): FleetClient => connectTo(readAccess(adminConfig(lab.folder)));

/** Tells a lab's new controller of its Endpoints and Links. */
export async function declare(lab: Lab, signal: AbortSignal): Promise<void> {
  const file = adminConfig(lab.folder);
  const missing = async (): Promise<string[]> => (existsSync(file) ? [] : [`the controller has not written ${file}`]);
  await waitWhileRunning(missing, [controllerPart(lab)], signal);
  const resources = declarationsOf(lab.topology).map((manifest) => JSON.stringify(manifest));
  if (resources.length > 0) await connectToLab(lab).apply({ resources });
}

/** Waits until every target is Ready, and every Link that probes can cross is Up. */
export function waitUntilReady(lab: Lab, signal: AbortSignal): Promise<void> {
  const client = connectToLab(lab);
  const { switches, cables } = lab.topology;
  const shared = new Set(switches.filter(({ mode }) => mode === "shared").map(({ name }) => name));
  const probed = cables
    .filter((link) => joinsSwitches(link) && shared.has(link.a.node) && shared.has(link.b.node))
    .map((link) => linkName(lab.topology, link));

  async function missing(): Promise<string[]> {
    const [targets, links] = await Promise.all([list(client, { kind: "P4Target" }), list(client, { kind: "Link" })]);
    const up = new Set(links.filter(({ status }) => status.phase === "Up").map(({ metadata }) => metadata.name));
    return [
      ...switches.flatMap(({ name }) => {
        const obstacle = hasCondition("Ready")(targets.find(({ metadata }) => metadata.name === name));
        return obstacle ? [`P4Target ${name}: ${obstacle}`] : [];
      }),
      ...probed.filter((name) => !up.has(name)).map((name) => `Link ${name} is not Up`),
    ];
  }
  return waitWhileRunning(missing, fleetParts(lab), signal);
}
