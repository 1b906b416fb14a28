import { execFileSync } from "node:child_process";

export const SWITCHES = ["s1", "s2", "s3"];
export const CABLES = [
  ["s1:11", "s2:11"],
  ["s2:12", "s3:12"],
  ["s1:13", "s3:13"],
];
export const HOSTS = { h1: "s1:1", h2: "s3:1", h3: "s2:1", h4: "s3:2" };
export type Host = keyof typeof HOSTS;
/** Both are on one switch, so that no way to a stamping NF crosses the switch to which that moves. */
export const STAMP_HOSTS = { sender: "s1:3", receiver: "s1:4" };
const ALL_HOSTS = { ...HOSTS, ...STAMP_HOSTS };

const interfaceAt = (port: string): string => port.replace(":", "-");

/** Makes a veth pair for each cable and host. A host's end has the host's name. */
export function layCables(): void {
  const pairs = [...CABLES, ...Object.entries(ALL_HOSTS)].map((ends) => ends.map(interfaceAt));
  const commands = [
    "link set lo up",
    ...pairs.map(([a, b]) => `link add name ${a} mtu 1600 type veth peer name ${b} mtu 1600`),
    ...pairs.flat().flatMap((end) => [`link set ${end} addrgenmode none`, `link set ${end} up`]),
  ];
  execFileSync("ip", ["-batch", "-"], { input: commands.join("\n") });
}

/** A switch's interfaces, by port. */
export function interfacesOf(target: string): Map<number, string> {
  const ports = [...CABLES.flat(), ...Object.values(ALL_HOSTS)].filter((port) => port.startsWith(`${target}:`));
  return new Map(ports.map((port) => [Number(port.split(":")[1]), interfaceAt(port)]));
}

export function interfaceFlags(target: string): string[] {
  return [...interfacesOf(target)].flatMap(([port, name]) => ["-i", `${port}@${name}`]);
}

/** Gives or takes the carrier at the far ends of a switch's cables, as its host's power does. */
export function setCarrierAround(target: string, hasCarrier: boolean): void {
  const isOwn = (end: string): boolean => end.startsWith(`${target}:`);
  const farEnds = CABLES.flatMap((ends) => (ends.some(isOwn) ? ends.filter((end) => !isOwn(end)) : []));
  const state = hasCarrier ? "mode default state up" : "mode dormant state dormant";
  execFileSync("ip", ["-batch", "-"], {
    input: farEnds.map((end) => `link set ${interfaceAt(end)} ${state}\n`).join(""),
  });
}

/** A cut cable drops everything in silence. Its interfaces stay up, so that a restarting switch can open them. */
export function setCable(ends: readonly string[], state: "cut" | "whole"): void {
  const queue = `pfifo limit ${state === "cut" ? 0 : 1000}`;
  const commands = ends.map((end) => `qdisc replace dev ${interfaceAt(end)} root ${queue}\n`);
  execFileSync("tc", ["-batch", "-"], { input: commands.join("") });
}
