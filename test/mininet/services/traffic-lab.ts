import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { SwitchKind } from "../../../bmv2/lab/local-switch.ts";
import type { WrittenTopology } from "../../../cli/lab/topology-file.ts";
import { connect, type FleetClient } from "../../../client/rpc.ts";
import type { Edit } from "../../../resources/edit.ts";
import { createLabDriver, type LabDriver } from "../lab-driver.ts";
import { type FleetView, watchFleet } from "./fleet-view.ts";
import { openTraffic, type Pacing, type Traffic } from "./traffic.ts";

/** They know each other's MACs, so that no ARP timer has a part in what is measured. */
const HOSTS = {
  h1: { arp: { "10.0.0.2": "02:00:00:00:00:02" } },
  h2: { arp: { "10.0.0.1": "02:00:00:00:00:01" } },
};

export interface Manifest {
  readonly kind: string;
  readonly name: string;
  readonly spec: object;
}

/** A lab with traffic at hand between its hosts `h1` and `h2`. */
export interface TrafficLab {
  readonly driver: LabDriver;
  readonly client: FleetClient;
  readonly view: FleetView;
  readonly traffic: Traffic;
  /** Runs `p4fleet VERB -f FILE FLAGS` on manifests. */
  submit(verb: "apply" | "delete", manifests: readonly Manifest[], ...flags: string[]): Promise<void>;
  editTargets(names: readonly string[], edit: Edit): Promise<void>;
  dispose(): Promise<void>;
}

export async function startTrafficLab(
  kind: SwitchKind,
  topology: Omit<WrittenTopology, "hosts">,
  pacing: Pacing,
): Promise<TrafficLab> {
  const driver = createLabDriver();
  function written(name: string, document: object): string {
    const file = join(driver.home, name);
    writeFileSync(file, JSON.stringify(document));
    return file;
  }

  try {
    const file = written("topology.yaml", { ...topology, hosts: HOSTS });
    await driver.run("lab", "up", "--switch", kind, "--topology", file);
    const status = await driver.status();
    const client = connect({ config: status.config });
    const [view, traffic] = await Promise.all([watchFleet(client), openTraffic(status, pacing)]);
    return {
      driver,
      client,
      view,
      traffic,
      async submit(verb, manifests, ...flags) {
        const items = manifests.map(({ name, ...rest }) => ({ apiVersion: "p4fleet/v1", metadata: { name }, ...rest }));
        const list = written("manifests.json", { apiVersion: "p4fleet/v1", kind: "List", items });
        await driver.run(verb, "-f", list, "--timeout", "2m", ...flags);
      },
      async editTargets(names, edit) {
        const references = names.map((name) => ({ kind: "P4Target", name }));
        await client.edit({ references, edit: JSON.stringify(edit) });
      },
      async dispose() {
        view.close();
        traffic.close();
        await driver.dispose();
      },
    };
  } catch (error) {
    await driver.dispose();
    throw error;
  }
}
