import type { StandbySettings } from "../../resources/standby.ts";
import { config, deployment, endpoint, manifest, rule } from "../support/manifests.ts";
import { HOSTS, type Host } from "./wiring.ts";

export type Manifest = ReturnType<typeof manifest>;
export type Below = (limit: number) => number;

/** Only rules with a `hardTimeout` drop this port. It outlasts any run, and is less than the largest skew of a clock. */
const TIMED = { port: 22, hardTimeout: "24h" };

/** Each firewall alone denies one port, so a packet to that port gets through only by skipping it. */
export const CHAINS: readonly { ends: readonly [Host, Host]; denied: readonly number[] }[] = [
  { ends: ["h1", "h2"], denied: [23, 25] },
  { ends: ["h3", "h4"], denied: [21, TIMED.port] },
];
/** The ACL of the first chain's second firewall also denies one of these, and applies change which. */
export const SHIFTING_PORTS = [1000, 1001, 1002];
export const SHIFTING_ACL = "no-mail";

const firewall = (configRef: string) => ({ p4File: "builtin:firewall", configRef, priority: 10 });

function acl(name: string, ...ports: number[]): Manifest {
  const entries = ports.map((dstPort) => ({ priority: 1, match: { protocol: 6, dstPort }, action: "deny" }));
  return config(name, { tables: { acl: { entries } } });
}

/**
 * Denies `port`, last in a list of others, and allows the rest of TCP by an entry just below. So between two levels the
 * port opens if an old deny goes too early, or the new allow comes too early.
 */
function layeredAcl(name: string, port: number, level: number, others: number): Manifest {
  const denied = [...Array.from({ length: others }, (_, at) => 5000 + at), port];
  const entries = [
    { priority: 2 * level + 1, match: { protocol: 6 }, action: "allow" },
    ...denied.map((dstPort) => ({ priority: 2 * level + 2, match: { protocol: 6, dstPort }, action: "deny" })),
  ];
  return config(name, { tables: { acl: { entries } } });
}

const timedDrop = (host: Host): Manifest =>
  rule(`no-ssh-${host}`, host, undefined, {
    priority: 10,
    protocol: "tcp",
    tpDst: TIMED.port,
    hardTimeout: TIMED.hardTimeout,
  });

/** With `standbys`, the second firewall has those, and so has a third function, whose registers they checkpoint. */
function graph(replicas: number, order: readonly string[], standbys?: StandbySettings): Manifest {
  const limiter = standbys && { c: { p4File: "builtin:rate-limiter", priority: 10, ...standbys } };
  const functions = {
    a: { ...firewall("no-telnet"), replicas },
    b: { ...firewall(SHIFTING_ACL), ...standbys },
    ...limiter,
  };
  const chain = ["h1", ...order, ...Object.keys(limiter ?? {}), "h2"];
  return manifest("ServiceGraph", "guarded", { functions, chain });
}

/** A new `version` starts a rollout. */
const guard = (replicas: number, version: number, standby?: number): Manifest =>
  deployment("guard", replicas, { ...firewall("no-ftp"), priority: 10 + version }, { standby });

/** Each switch has the CPU for two of these. */
const filler = (replicas: number): Manifest => deployment("filler", replicas, { resources: { requests: { cpu: 2 } } });

/** There are three, and two ways from s1 to s3, so they do not always fit. */
const bulk = (at: number, mbps: number): Manifest =>
  manifest("ServiceGraph", `bulk${at}`, {
    functions: {},
    links: [{ from: `source${at}`, to: `sink${at}`, bandwidth: `${mbps}Mbps` }],
  });

const chains = (standbys?: StandbySettings): Manifest[] => [
  ...Object.entries(HOSTS).map(([name, port]) => endpoint(name, port)),
  ...[acl("no-ftp", 21), acl("no-telnet", 23), acl(SHIFTING_ACL, 25, SHIFTING_PORTS[0])],
  ...[graph(1, ["a", "b"], standbys), guard(1, 0, standbys?.standby)],
  ...[rule("to-guard", "h3", "guard:in"), rule("from-guard", "guard:out", "h4")],
  ...[rule("back-to-guard", "h4", "guard:out"), rule("back-from-guard", "guard:in", "h3")],
  ...[timedDrop("h3"), timedDrop("h4")],
];

/** The two chains, and nothing that only takes up room. */
export const CHAINS_ALONE: readonly Manifest[] = chains();

/** What every seed starts from. */
export const BASELINE: readonly Manifest[] = [
  ...chains({ standby: 1 }),
  filler(1),
  ...[0, 1, 2].flatMap((at) => [
    endpoint(`source${at}`, `s1:${20 + at}`),
    endpoint(`sink${at}`, `s3:${20 + at}`),
    bulk(at, 600),
  ]),
];

export interface Edit {
  readonly verb: "apply" | "delete";
  readonly manifest: Manifest;
}

const applying = (manifest: Manifest): Edit => ({ verb: "apply", manifest });
const shiftAcl = (below: Below): Edit => applying(acl(SHIFTING_ACL, 25, SHIFTING_PORTS[below(3)]));

/** The firewall's table holds 1,024 entries, so two of the largest configs do not fit in it together. */
export function relayerAcl(below: Below): Edit {
  const [name, port] = below(2) ? ["no-telnet", 23] : ["no-ftp", 21];
  return applying(layeredAcl(name, port, below(4), [0, 200, 900, 900][below(4)]));
}

/** None of them opens a port of CHAINS. */
export const EDITS: readonly ((below: Below) => Edit)[] = [
  shiftAcl,
  shiftAcl,
  relayerAcl,
  relayerAcl,
  (below) =>
    applying(
      graph(1 + below(2), below(2) ? ["a", "b"] : ["b", "a"], {
        standby: 1,
        checkpointInterval: below(2) ? "200ms" : undefined,
      }),
    ),
  (below) => applying(guard(1 + below(2), below(2), below(3))),
  (below) => applying(filler(below(9))),
  (below) => applying(bulk(below(3), 300 + 300 * below(3))),
  (below) => ({ verb: "delete", manifest: bulk(below(3), 600) }),
];
