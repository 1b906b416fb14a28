import { relative } from "node:path";
import { packagePath } from "../../base/package-path.ts";
import { formatEnd } from "../../bmv2/lab/topology.ts";
import { accessPath, defaultLabFolder } from "../../client/find-access.ts";
import { formatTable } from "../print/table.ts";
import { adminConfig, type Lab } from "./folder.ts";
import type { LabStatus } from "./status.ts";

const SWITCH_NAMES = { bmv2: "BMv2 (simple_switch_grpc)", embedded: "the embedded switch" };

const quoted = (word: string): string => (/^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** What is up, and the commands to try on it. The examples fit only the default topology. */
export function formatWelcome(lab: Lab, fitsExamples: boolean, hasFunctions = false): string {
  const { switches, hosts, cables } = lab.topology;
  const p4fleet = process.env.SUDO_USER ? "sudo p4fleet" : "p4fleet";
  const data = lab.folder === defaultLabFolder() ? "" : ` --data ${quoted(lab.folder)}`;
  const config = adminConfig(lab.folder);
  const isFound = accessPath(undefined, "admin.json") === config;
  // sudo does not pass the environment on.
  const client = isFound || !process.env.SUDO_USER ? p4fleet : `${p4fleet} --config ${quoted(config)}`;
  const example = packagePath("examples", "lab", "chain.yaml");
  const nearby = relative(process.cwd(), example);
  const manifest = fitsExamples ? quoted(nearby.length < example.length ? nearby : example) : "FILE";
  const [first, second] = hosts;
  const next = [
    ...(isFound || process.env.SUDO_USER ? [] : [`export P4FLEET_CONFIG=${quoted(config)}`]),
    `${client} get targets,links,endpoints`,
    hasFunctions ? `${client} entries ${switches[0]?.name}` : `${client} apply -f ${manifest} --wait`,
    ...(first && second ? [`${p4fleet} lab exec${data} ${first.name} ping -c 3 ${second.ip.split("/")[0]}`] : []),
    `${p4fleet} lab down${data}`,
  ];
  const places = new Map(cables.map(({ a, b }) => [a.node, formatEnd(b)]));
  return [
    `The lab is up on ${SWITCH_NAMES[lab.switchKind]}: ${switches.map(({ name }) => name).join(", ")}`,
    ...hosts.map(({ name, ip }) => `  ${name} is ${ip}, at ${places.get(name)}`),
    ...(lab.forwards ?? []).map(
      ({ name, address, deviceId }) => `  ${name} serves P4Runtime on ${address}, as device ${deviceId}`,
    ),
    "\nNext:",
    ...next.map((line) => `  ${line}`),
  ].join("\n");
}

export function formatStatus(lab: Lab, { whole, parts, hosts, links }: LabStatus): string {
  return [
    `The lab is ${whole ? "up" : "partly up"} on ${SWITCH_NAMES[lab.switchKind]}. Its logs are in ${lab.folder}/logs.`,
    ...(whole ? [] : ["Start a stopped part with `p4fleet lab restart PART`, or a new lab with `p4fleet lab up`."]),
    formatTable([
      ["PART", "PID", "ADDRESS"],
      ...parts.map(({ name, pid, address = "" }) => [name, `${pid ?? "stopped"}`, address]),
    ]),
    formatTable([
      ["HOST", "IP", "MAC", "NAMESPACE"],
      ...hosts.map(({ name, ip, mac, namespace }) => [name, ip, mac, namespace]),
    ]),
    formatTable([
      ["A", "B", "STATE", "BANDWIDTH", "DELAY", "INTERFACE AT B"],
      ...links.map((link) => [
        ...[link.a, link.b, link.state],
        link.bandwidthMbps ? `${link.bandwidthMbps}Mbps` : "-",
        link.delayMs ? `${link.delayMs}ms` : "-",
        link.interface,
      ]),
    ]),
  ].join("\n\n");
}
