import { join } from "node:path";
import { FleetError } from "../../base/fleet-error.ts";
import { packagePath } from "../../base/package-path.ts";
import { suggest } from "../../base/suggest.ts";
import { BMV2_COMMAND, PROGRAM } from "../../bmv2/lab/bmv2-process.ts";
import { interfaceAt } from "../../bmv2/lab/network.ts";
import type { RecordedProcess } from "../../bmv2/lab/recorded-process.ts";
import { CPU_PORT, type LabSwitch, portsOf } from "../../bmv2/lab/topology.ts";
import { adminConfig, controllerFolder, type Lab } from "./folder.ts";

/** One of a lab's processes: `controller`, `switch/NAME`, `agent/NAME` or `port-forward/NAME`. */
export interface Part extends RecordedProcess {
  readonly name: string;
  readonly command: readonly string[];
  /** The address on which the process listens, if any. */
  readonly address?: string | undefined;
  /** For a part that is not ready merely because it listens. */
  readonly isReady?: () => Promise<boolean>;
}

/** This same program: the built one, or the source under the loader that is running it now. */
const P4FLEET = import.meta.url.endsWith(".ts")
  ? [process.execPath, ...process.execArgv, packagePath("cli", "main.ts")]
  : [process.execPath, packagePath("dist", "cli", "main.js")];

export function recordedAs({ folder }: Lab, name: string): RecordedProcess {
  const file = name.replace("/", "-");
  return { pidFile: join(folder, "pids", `${file}.pid`), logFile: join(folder, "logs", `${file}.log`) };
}

function part(lab: Lab, name: string, command: string[], address?: string): Part {
  return { name, command, address, ...recordedAs(lab, name) };
}

export function controllerPart(lab: Lab): Part {
  const flags = ["--listen", lab.controllerAddress, "--data", controllerFolder(lab.folder)];
  return part(lab, "controller", [...P4FLEET, "controller", ...flags], lab.controllerAddress);
}

function interfaceFlags(lab: Lab, node: string): string[] {
  return portsOf(lab.topology, node).flatMap((port) => ["-i", `${port}@${interfaceAt(lab, { node, port }).interface}`]);
}

function switchProgram({ switchKind, switchLogLevel: level }: Lab): readonly string[] {
  const logging = level ? ["--log-console", "--log-flush", "--log-level", level] : [];
  if (switchKind === "embedded") return [...P4FLEET, "switch", ...logging];
  return level ? [PROGRAM, ...logging] : BMV2_COMMAND;
}

/** Device ids count from 0 in the topology's order. */
export function switchParts(lab: Lab): Part[] {
  return lab.topology.switches.map(({ name, priorityQueues }, deviceId) => {
    const address = lab.switchAddresses[deviceId] ?? "";
    const command = [
      ...switchProgram(lab),
      ...["--no-p4", "--device-id", `${deviceId}`, ...interfaceFlags(lab, name)],
      ...["--", "--grpc-server-addr", address, "--cpu-port", `${CPU_PORT}`],
      ...(priorityQueues === undefined ? [] : ["--priority-queues", `${priorityQueues}`]),
    ];
    return part(lab, `switch/${name}`, command, address);
  });
}

export function agentParts(lab: Lab): Part[] {
  return lab.topology.switches.map((each, deviceId) => {
    const command = [
      ...[...P4FLEET, "agent", "--config", join(controllerFolder(lab.folder), "agent.json")],
      ...["--name", each.name, "--data", join(lab.folder, "agents", each.name), "--cpu-port", `${CPU_PORT}`],
      ...["--switch", lab.switchAddresses[deviceId] ?? "", "--device-id", `${deviceId}`],
      ...agentFlags(each, portsOf(lab.topology, each.name)),
      ...interfaceFlags(lab, each.name),
    ];
    return part(lab, `agent/${each.name}`, command);
  });
}

function agentFlags({ mode, slots, labels }: LabSwitch, ports: number[]): string[] {
  return [
    `--mode=${mode}`,
    ...(ports.length > 0 ? [`--ports=${ports.join(",")}`] : []),
    ...(slots === undefined ? [] : [`--slots=${slots}`]),
    ...Object.entries(labels).map(([key, value]) => `--label=${key}=${value}`),
  ];
}

export function forwarderParts(lab: Lab): Part[] {
  return (lab.forwards ?? []).map(({ name, address }) => {
    const [, port = ""] = address.split(":");
    const command = [...P4FLEET, "port-forward", "--config", adminConfig(lab.folder), name, port];
    // gRPC is loaded only when it is needed, because `lab exec` should start quickly.
    const isReady = async (): Promise<boolean> => (await import("./forwarder-check.ts")).hasReachedFunction(address);
    return { ...part(lab, `port-forward/${name}`, command, address), isReady };
  });
}

/** The parts that run before any NF does. */
export const fleetParts = (lab: Lab): Part[] => [controllerPart(lab), ...switchParts(lab), ...agentParts(lab)];

export const partsOf = (lab: Lab): Part[] => [...fleetParts(lab), ...forwarderParts(lab)];

/** A switch also answers to its bare name. */
export function findPart(lab: Lab, name: string): Part {
  const parts = partsOf(lab);
  const found = parts.find((each) => each.name === name) ?? parts.find((each) => each.name === `switch/${name}`);
  if (found) return found;
  const names = parts.map((each) => each.name.replace(/^switch\//, ""));
  throw new FleetError("not_found", `the lab has no part called ${name}; ${suggest(name, names)}`);
}
