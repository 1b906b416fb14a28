import { ok } from "node:assert/strict";
import { FleetError } from "../../base/fleet-error.ts";
import { clientOf, connectTo, type FleetClient, list } from "../../client/rpc.ts";
import { TokenService } from "../../proto/gen/p4fleet/v1/token_pb.ts";
import { conditionOf, PROGRESSING } from "../../resources/conditions.ts";
import { config, deployment, endpoint, manifest, nf, rule } from "../support/manifests.ts";
import type { Cluster } from "./cluster.ts";
import type { Manifest } from "./workload.ts";

const NAMESPACE = "greedy";
/** The example in docs/security.md. */
const QUOTA = {
  slots: 10,
  tableEntries: "100k",
  flowRules: 200,
  bandwidth: "2Gbps",
  priority: 10,
  storedBytes: "64Mi",
};
const RELINKS = 5;

const times = <T>(count: number, make: (at: number) => T): T[] => Array.from({ length: count }, (_, at) => make(at));
const toPort = (at: number) => ({ protocol: "tcp", tpDst: 1 + at });

/** What a tenant can ask for within its quota, to use up something on `target`. Each list is one apply. */
export const GRABS: Readonly<Record<string, (target: string) => Manifest[][]>> = {
  "ECMP groups, by a graph's links"(targetName) {
    const replicated = { p4File: "builtin:wire", replicas: 2, targetName };
    const links = [
      ...[
        { from: "west", to: "a:in" },
        { from: "b:out", to: "east" },
      ],
      ...times(140, (at) => ({ from: "a:out", to: "b:in", match: toPort(at) })),
    ];
    return [[manifest("ServiceGraph", "hog", { functions: { a: replicated, b: replicated }, links })]];
  },
  "ECMP groups, by FlowRules": (targetName) => [
    [deployment("hog", 2, { targetName }), rule("hog-out", "hog:out", "east")],
    times(190, (at) => rule(`hog${at}`, "hog:in", "hog:out", toPort(at))),
  ],
  "the fabric's ports"(targetName) {
    const ports = Object.fromEntries(times(500, (at) => [`p${at}`, 1 + at]));
    return times(3, (at) => [nf(`hog${at}`, { targetName, ports })]);
  },
  "replication nodes"(targetName) {
    const multicastGroups = times(1000, (at) => ({ id: 1 + at, replicas: [1, 2] }));
    const relink = (at: number) => [
      nf("hog-neighbour", { targetName, p4File: `builtin:${at % 2 ? "wire" : "firewall"}` }),
    ];
    return [
      [config("hog", { multicastGroups }), nf("hog", { targetName, configRef: "hog" })],
      ...times(RELINKS, relink),
    ];
  },
};

/** A tenant that takes all that it can. It may be refused or kept waiting, so nothing is asked of its own resources. */
export class GreedyTenant {
  #held: Manifest[] = [];

  private constructor(
    private readonly cluster: Cluster,
    private readonly client: FleetClient,
  ) {}

  static async open(cluster: Cluster): Promise<GreedyTenant> {
    const { admin, client, journal } = cluster;
    const given = [
      manifest("ResourceQuota", "standard", { hard: QUOTA }),
      endpoint("west", "s1:30"),
      endpoint("east", "s3:30"),
    ];
    const resources = given.map((each) =>
      JSON.stringify({ ...each, metadata: { ...each.metadata, namespace: NAMESPACE } }),
    );
    await journal.eventually("the greedy tenant has a quota", () => client.apply({ resources }));
    let tries = 0;
    const { token } = await journal.eventually("the greedy tenant has a token", () =>
      clientOf(TokenService, admin).issue({
        holder: { name: `greedy${tries++}`, role: "tenant", namespace: NAMESPACE },
      }),
    );
    return new GreedyTenant(cluster, connectTo({ ...admin, token }));
  }

  /** Resolves to how many of its applies were refused, once the switches hold what it got. */
  async grab(what: string, target: string): Promise<number> {
    const { journal } = this.cluster;
    let refused = 0;
    for (const manifests of GRABS[what](target)) {
      this.#held.push(...manifests);
      const resources = manifests.map((each) => JSON.stringify(each));
      await journal.eventually("the greedy tenant is answered", () =>
        this.client.apply({ resources }).catch((error) => {
          if (!(error instanceof FleetError) || error.code === "unavailable") throw error;
          if (error.code === "internal") journal.violate(`the greedy tenant got an internal error: ${error.message}`);
          journal.note("suite", `the greedy tenant is refused: ${error.message}`);
          refused++;
        }),
      );
      await journal.eventually("the greedy tenant's NFs are loaded or refused", () => this.#requireSettled());
    }
    return refused;
  }

  async release(): Promise<void> {
    const { client, journal } = this.cluster;
    const named = new Map(
      this.#held.splice(0).map(({ kind, metadata: { name } }) => [`${kind}/${name}`, { kind, name }]),
    );
    const references = [...named.values()].map((each) => ({ ...each, namespace: NAMESPACE }));
    await journal.eventually("the greedy tenant has let go", async () => {
      await client.delete({ references, ignoreNotFound: true });
      ok((await list(client, { kind: "NetworkFunction", namespace: NAMESPACE })).length === 0, "it still has NFs");
    });
  }

  async #requireSettled(): Promise<void> {
    const { client } = this.cluster;
    await client.sync({});
    for (const each of await list(client, { kind: "NetworkFunction", namespace: NAMESPACE }))
      ok(
        !each.status.placement || conditionOf(each, "Ready")?.reason !== PROGRESSING,
        `${each.metadata.name} is starting`,
      );
    await client.sync({});
  }
}
