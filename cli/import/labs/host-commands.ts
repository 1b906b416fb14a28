import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import { parseMac } from "../../../p4/entries/value.ts";
import type { ShellCommand } from "../importer.ts";
import type { Part } from "../part.ts";
import { itemsOf, requiredText } from "./fields.ts";
import type { HostFields } from "./project.ts";

/** Words to ignore in a command. They include interface names, since a host has only one. */
const IGNORED_WORDS = /^sudo |^\/(usr\/)?s?bin\/| (dev|-i) [\w.-]*eth0(?= |$)| (-4|-6|onlink|nud permanent)(?= |$)/g;

const GATEWAY =
  /^(?:route add (?:default|-net 0\.0\.0\.0\/0) gw|ip r(?:oute)? (?:add|replace) (?:default|0\.0\.0\.0\/0) via) (\S+)(?: eth0)?$/;
const NEIGHBOUR = /^(?:arp -s (\S+)|ip n(?:eigh\w*)? (?:add|replace) (\S+) lladdr) (\S+)$/;
const ON_LINK = /^(?:ip r(?:oute)? add|route add -net) (\S+)$/;
/** What the lab does to an imported host anyway. */
const DONE =
  /^(sysctl -w net\.ipv6\.conf\.\w+\.disable_ipv6=1|ethtool (-K|--offload) \S*eth0( (rx|tx|sg|tso|gso|gro) off)+)$/;

/** The host with what its `commands` would have set. Those that do something else are added to `others`. */
export function withCommands(fields: HostFields, host: Part, others: ShellCommand[]): HostFields {
  return itemsOf(host.get("commands")).reduce((before, item) => {
    const text = requiredText(item);
    const after = withCommand(before, text);
    if (!after) others.push({ host: host.name, text, where: item.where });
    return after ?? before;
  }, fields);
}

/** The host with what a shell command would have set. Undefined for a command that is not just such a setting. */
export function withCommand(host: HostFields, command: string): HostFields | undefined {
  const words = command.trim().replace(/\s+/g, " ").replace(IGNORED_WORDS, "");
  const [, gateway = ""] = GATEWAY.exec(words) ?? [];
  if (isIP(gateway)) return { ...host, gateway };
  const [, byArp, byIp, mac = ""] = NEIGHBOUR.exec(words) ?? [];
  const neighbour = byArp ?? byIp ?? "";
  if (isIP(neighbour) && parseMac(mac) !== undefined) return { ...host, arp: { ...host.arp, [neighbour]: mac } };
  const subnet = subnetOf(ON_LINK.exec(words)?.[1]);
  return DONE.test(words) || (subnet !== undefined && subnet === subnetOf(host.ip)) ? host : undefined;
}

/** The IPv4 network of `ADDRESS/PREFIX`, in one spelling. */
export function subnetOf(address: string | undefined): string | undefined {
  if (address === undefined || !ipaddr.IPv4.isValidCIDR(address)) return undefined;
  return `${ipaddr.IPv4.networkAddressFromCIDR(address)}/${ipaddr.IPv4.parseCIDR(address)[1]}`;
}

/** Mininet gives an address with no prefix a /8. */
export const withPrefix = (ip: string | undefined): string | undefined => (ip && isIP(ip) === 4 ? `${ip}/8` : ip);
