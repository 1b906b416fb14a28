import { isCut } from "../../bmv2/lab/link.ts";
import { interfaceAt, isIntact, namespaceOf } from "../../bmv2/lab/network.ts";
import { pidOf } from "../../bmv2/lab/recorded-process.ts";
import { formatEnd } from "../../bmv2/lab/topology.ts";
import { adminConfig, type Lab } from "./folder.ts";
import { partsOf } from "./parts.ts";

/** What `lab status -o json` prints. */
export interface LabStatus {
  switch: Lab["switchKind"];
  config: string;
  /** Whether it finished starting, and every part runs. A cut link does not count against it. */
  whole: boolean;
  parts: { name: string; pid?: number | undefined; address?: string | undefined; log: string }[];
  hosts: { name: string; ip: string; mac: string; namespace: string }[];
  links: {
    a: string;
    b: string;
    state: "up" | "cut" | "missing";
    bandwidthMbps?: number | undefined;
    delayMs?: number | undefined;
    /** The interface at `b`, on which tcpdump sees both directions. */
    interface: string;
  }[];
}

export const isWhole = (lab: Lab): boolean =>
  lab.phase === "up" && isIntact(lab) && partsOf(lab).every((part) => pidOf(part) !== undefined);

export async function statusOf(lab: Lab): Promise<LabStatus> {
  const links: LabStatus["links"] = [];
  for (const link of lab.topology.cables) {
    const { a, b, bandwidthMbps, delayMs } = link;
    const state = await isCut(lab, link).then(
      (cut) => (cut ? "cut" : "up"),
      () => "missing" as const,
    );
    links.push({ a: formatEnd(a), b: formatEnd(b), state, bandwidthMbps, delayMs, ...interfaceAt(lab, b) });
  }
  return {
    switch: lab.switchKind,
    config: adminConfig(lab.folder),
    whole: isWhole(lab),
    parts: partsOf(lab).map((part) => ({
      name: part.name,
      pid: pidOf(part),
      address: part.address,
      log: part.logFile,
    })),
    hosts: lab.topology.hosts.map(({ name, ip, mac }) => ({ name, ip, mac, namespace: namespaceOf(lab, name) })),
    links,
  };
}
