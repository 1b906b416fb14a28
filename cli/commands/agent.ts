import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { type Command, Option } from "commander";
import { startAgent } from "../../agent/agent.ts";
import { type AgentOptions, driverFor } from "../../agent/options.ts";
import { failedPrecondition, invalid } from "../../base/fleet-error.ts";
import { withProgress } from "../../base/terminal.ts";
import { accessPath, defaultPath, findAccess } from "../../client/find-access.ts";
import { LAST_PORT, MAX_SLOTS } from "../../p4/fabric/constants.ts";
import { parseQuantity, parseWhole } from "../../resources/quantity.ts";
import { interrupted } from "../exit.ts";
import { asFlag, outputFlag, parseListen, readPem } from "../flags.ts";
import { addInterface } from "../interface-flag.ts";
import { createLog, logLevelFlag } from "../log.ts";

/** How long to wait for agent.json, which a controller that has just started may not have written yet. */
const CONFIG_WAIT_MS = 3000;

interface Flags {
  config?: string;
  name?: string;
  check?: true;
  output?: "json" | "yaml";
  switch: string;
  deviceId?: bigint;
  data?: string;
  slots?: number;
  capacity?: Record<string, number>;
  label?: Record<string, string>;
  mode?: "shared" | "dedicated";
  driver?: string;
  arch?: string;
  overwrite?: true;
  ports?: number[];
  interface?: Map<number, string>;
  cpuPort?: number;
  electionId?: bigint;
  switchCa?: string;
  switchCert?: string;
  switchKey?: string;
  metricsListen?: { host: string; port: number };
  logLevel: string;
}

export function define(command: Command): void {
  command
    .description("run the agent of one switch")
    .option("--config <file>", "the controller's agent.json (default: $P4FLEET_CONFIG, or the default folder's)")
    .option("--name <name>", "the name of its P4Target; required, except with --check")
    .option("--check", "try the switch, print a report and exit; it changes nothing, and needs no controller")
    .addOption(outputFlag("json", "yaml"))
    .option("--switch <host:port>", "the switch's P4Runtime server", "127.0.0.1:9559")
    .option("--device-id <n>", "the switch's device id (default: 0)", asFlag(parseId))
    .option("--data <dir>", "its credential and last Assignment (default: ~/.local/state/p4fleet/agents/NAME)")
    .option(
      "--slots <n>",
      "how many NFs may share the switch (default: 8)",
      asFlag((text) => parseWhole(text, MAX_SLOTS)),
    )
    .option(
      "--capacity <key=amount>",
      "a limit, such as tableEntries=100k or memory=4Gi; may be repeated",
      pairs(parseQuantity),
    )
    .option("--label <key=value>", "a label of its P4Target; may be repeated", pairs(String))
    .addOption(
      new Option("--mode <mode>", "whether NFs share the switch").choices(["shared", "dedicated"]).argParser(parseMode),
    )
    .option("--driver <name>", "bmv2, stratum or bf-switchd (default: bmv2)")
    .option("--arch <name>", "the switch's P4 architecture (default: the driver's)")
    .option("--overwrite", "replace a pipeline that this agent did not push")
    .option(
      "--ports <list>",
      "the ports on which to look for links (default: 1-32, and those of -i)",
      asFlag(parsePorts),
    )
    .option(
      "-i, --interface <port@interface>",
      "watch a port's carrier, named as on the switch; may be repeated",
      addInterface,
    )
    .option(
      "--cpu-port <n>",
      "the switch's CPU port (default: 510)",
      asFlag((text) => parseWhole(text, LAST_PORT)),
    )
    .option("--election-id <n>", "its P4Runtime election id, of up to 128 bits", asFlag(parseId))
    .option("--switch-ca <file>", "use TLS to the switch, and trust this certificate")
    .option("--switch-cert <file>", "the certificate to show the switch")
    .option("--switch-key <file>", "the key of that certificate")
    .option(
      "--metrics-listen <host:port>",
      "serve /metrics, /healthz and /readyz; a bare port is on loopback (default: off)",
      asFlag(parseListen),
    )
    .addOption(logLevelFlag())
    .addHelpText(
      "after",
      "\nExamples:\n  p4fleet agent --check --switch 127.0.0.1:50051\n  p4fleet agent --name s1 --switch 127.0.0.1:50051 --device-id 0 --label site=edge",
    )
    .action(async (flags: Flags) => {
      if (flags.check) return check(flags);
      if (flags.output) command.error("error: option '-o, --output <format>' needs --check");
      return run(flags.name ?? command.error("error: required option '--name <name>' not specified"), flags);
    });
}

async function switchOf({
  switch: address,
  deviceId = 0n,
  electionId,
  ...flags
}: Flags): Promise<AgentOptions["switch"]> {
  const [ca, cert, key] = await Promise.all([flags.switchCa, flags.switchCert, flags.switchKey].map(readPem));
  return { address, deviceId, electionId, tls: ca || cert || key ? { ca, cert, key } : undefined };
}

async function check(flags: Flags): Promise<void> {
  const target = await switchOf(flags);
  const { driver, driverName } = driverFor({ driver: flags.driver, switch: target });
  // Every running agent would otherwise pay for loading these.
  const { checkSwitch } = await import("../../agent/check/check-switch.ts");
  const { formatSwitchCheck } = await import("../print/switch-check.ts");
  const findings = await withProgress(`checking ${target.address}`, checkSwitch(target, driver));
  const report = { switch: target.address, deviceId: `${target.deviceId}`, driver: driverName, findings };
  console.log(formatSwitchCheck(report, flags.output));
  const failed = findings.find(({ outcome }) => outcome === "failed");
  if (failed) throw failedPrecondition(`the check of ${failed.step} failed: ${failed.detail}`);
}

async function run(name: string, flags: Flags): Promise<void> {
  // Linking makes much garbage in a moment. V8 would grow its heap for that, and keep it for the idle hours after.
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--heap-growing-percent=50");
  const { slots, capacity, mode, driver, arch, overwrite, ports, cpuPort } = flags;
  const target = await switchOf(flags);
  const configPath = accessPath(flags.config, "agent.json");
  for (let waitedMs = 0; waitedMs < CONFIG_WAIT_MS && !existsSync(configPath); waitedMs += 100) await sleep(100);

  const stopped = interrupted();
  const agent = await startAgent({
    ...{ name, slots, capacity, mode, driver, arch, overwrite, ports, cpuPort },
    controller: findAccess(flags.config, "agent.json"),
    switch: target,
    dataDir: flags.data ?? defaultPath("agents", name),
    labels: flags.label,
    interfaces: flags.interface,
    metricsListen: flags.metricsListen,
    log: createLog("agent", flags.logLevel),
  });
  await stopped;
  await agent.stop();
}

const parseMode = asFlag<string>((text) => {
  if (!/^(shared|dedicated)$/i.test(text)) throw invalid("write shared or dedicated");
  return text.toLowerCase();
});

function parseId(text: string): bigint {
  if (!/^(\d+|0x[0-9a-f]+)$/i.test(text)) throw invalid("write a whole number");
  return BigInt(text);
}

function parsePorts(text: string): number[] {
  return text.split(",").flatMap((range) => {
    const [first = 0, last = first, ...extra] = range.split("-").map((end) => parseWhole(end, LAST_PORT));
    if (extra.length > 0 || last < first) throw invalid("write ports and ranges, such as 1-8,12");
    return Array.from({ length: last - first + 1 }, (_, at) => first + at);
  });
}

function pairs<T>(
  parse: (text: string) => T,
): (text: string, earlier: Record<string, T> | undefined) => Record<string, T> | undefined {
  return asFlag((text, earlier) => {
    const added = text.split(",").map((pair) => {
      const [, key, value = ""] = /^([^=\s]+)=(.*)$/.exec(pair) ?? [];
      if (!key) throw invalid("write KEY=VALUE");
      return [key, parse(value)];
    });
    return { ...earlier, ...Object.fromEntries(added) };
  });
}
