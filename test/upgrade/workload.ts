// What runs on the fleet. Every release in RELEASES must accept these manifests.
import type { Flow } from "../faults/traffic.ts";
import { HOSTS } from "../faults/wiring.ts";
import { config, deployment, endpoint, manifest, nf, rule } from "../support/manifests.ts";

export type Manifest = ReturnType<typeof manifest>;

export const TENANT = "team";
const [TCP, UDP] = [6, 17];
const [CLIENT, SERVER] = ["10.0.0.3", "10.0.0.4"];
const PORT = { open: 80, denied: 23, openedByEdit: 25, openedByNewNf: 8080 };

const firewall = (configRef: string) => ({ p4File: "builtin:firewall", configRef });

const ofTenant = (each: Manifest): Manifest => ({ ...each, metadata: { ...each.metadata, namespace: TENANT } });

function acl(name: string, ...ports: number[]): Manifest {
  const entries = ports.map((dstPort) => ({ priority: 1, match: { protocol: TCP, dstPort }, action: "deny" }));
  return config(name, { tables: { acl: { entries } } });
}

/** The four rules that put an NF or a Deployment between two Endpoints. `match` narrows what enters it. */
const between = (inside: string, name: string, outside: string, match = {}): Manifest[] => [
  rule(`to-${name}`, inside, `${name}:in`, match),
  rule(`from-${name}`, `${name}:out`, outside),
  rule(`back-to-${name}`, outside, `${name}:out`, match),
  rule(`back-from-${name}`, `${name}:in`, inside),
];

/** The admin's graph between h1 and h2, and the tenant's Endpoints. */
export const ADMINS: readonly Manifest[] = [
  ...[endpoint("h1", HOSTS.h1), endpoint("h2", HOSTS.h2)],
  ...[endpoint("h3", HOSTS.h3), endpoint("h4", HOSTS.h4)].map(ofTenant),
  acl("blocklist", PORT.denied, PORT.openedByEdit, PORT.openedByNewNf),
  manifest("ServiceGraph", "guarded", {
    functions: { filter: firewall("blocklist"), count: { p4File: "builtin:monitor" } },
    chain: ["h1", "filter", "count", "h2"],
  }),
];

/** The tenant's two replicas between h3 and h4. */
export const TENANTS: readonly Manifest[] = [
  acl("no-telnet", PORT.denied),
  deployment("guard", 2, firewall("no-telnet")),
  ...between("h3", "guard", "h4"),
].map(ofTenant);

/** Takes the tenant's UDP, with h3 as the inside. Nothing can join its switch later, so it is applied last. */
export const STATEFUL: readonly Manifest[] = [
  nf("tracker", { p4File: "builtin:stateful-firewall", targetName: "s2" }),
  ...between("h3", "tracker", "h4", { priority: 10, protocol: UDP }),
].map(ofTenant);

/** Wants the tracker's switch. */
export const newcomer = (name: string): Manifest => ofTenant(nf(name, { p4File: "builtin:monitor", targetName: "s2" }));

/** Is sent only once, since another packet from the inside would open a forgotten connection again. */
export const OPENING: Flow = {
  from: "h3",
  to: "h4",
  dstPort: 53,
  headers: { protocol: UDP, src: CLIENT, dst: SERVER, srcPort: 5000 },
};
const REPLY: Flow = {
  from: "h4",
  to: "h3",
  dstPort: 5000,
  headers: { protocol: UDP, src: SERVER, dst: CLIENT, srcPort: 53 },
};

/** What flows throughout: both chains both ways, the open connection, and what each firewall must deny. */
export const FLOWS: readonly Flow[] = [
  { ...REPLY, dstPort: 5001, isDenied: true },
  { from: "h1", to: "h2", dstPort: PORT.denied, isDenied: true },
  { from: "h4", to: "h3", dstPort: PORT.denied, isDenied: true },
  { from: "h1", to: "h2", dstPort: PORT.open },
  { from: "h2", to: "h1", dstPort: PORT.open },
  { from: "h3", to: "h4", dstPort: PORT.open },
  { from: "h4", to: "h3", dstPort: PORT.open },
  REPLY,
];

/** An edit of the graph's config, and a new NF that takes one port around the graph. */
export const CHANGES: readonly Manifest[] = [
  acl("blocklist", PORT.denied, PORT.openedByNewNf),
  nf("bypass"),
  ...between("h1", "bypass", "h2", { priority: 10, protocol: TCP, tpDst: PORT.openedByNewNf }),
];

/** These are denied until CHANGES are in effect. */
export const OPENED_BY_CHANGES: readonly Flow[] = [
  { from: "h1", to: "h2", dstPort: PORT.openedByEdit },
  { from: "h1", to: "h2", dstPort: PORT.openedByNewNf },
];
