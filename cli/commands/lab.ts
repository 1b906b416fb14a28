import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { resolve } from "node:path";
import { type Command, Option } from "commander";
import { FleetError } from "../../base/fleet-error.ts";
import { suggest } from "../../base/suggest.ts";
import { connectLink, cutLink } from "../../bmv2/lab/link.ts";
import type { SwitchKind } from "../../bmv2/lab/local-switch.ts";
import { namespaceOf, requireOutside } from "../../bmv2/lab/network.ts";
import { killRecorded } from "../../bmv2/lab/recorded-process.ts";
import { requireRoot } from "../../bmv2/lab/requirements.ts";
import { toolEnvironment } from "../../bmv2/lab/run-tool.ts";
import { findLinks, formatEnd } from "../../bmv2/lab/topology.ts";
import { defaultLabFolder } from "../../client/find-access.ts";
import { EXIT, interrupted } from "../exit.ts";
import { outputFlag, timeoutFlag } from "../flags.ts";
import { type ChoiceFlags, choicesOf, withChoiceFlags } from "../import/flags.ts";
import { exclusively, type Lab, readLab, requireLab } from "../lab/folder.ts";
import { startParts, takeDown } from "../lab/lifecycle.ts";
import { findPart } from "../lab/parts.ts";
import { formatStatus, formatWelcome } from "../lab/print.ts";
import { statusOf } from "../lab/status.ts";

interface Flags {
  data?: string;
}

interface UpFlags extends Flags, ChoiceFlags {
  shared?: true;
  runCommands?: true;
  topology?: string;
  switch?: SwitchKind;
  switchLog?: string;
  timeout: number;
}

const EXAMPLES = `
Examples:
  p4fleet lab up
  p4fleet lab up tutorials/exercises/basic --solution
  p4fleet lab exec h1 ping -c 3 10.0.0.2
  p4fleet lab cut s1 s2
  p4fleet lab down`;

export function define(lab: Command): void {
  lab.description("run switches, hosts and a controller in Mininet (needs root)").addHelpText("after", EXAMPLES);
  const verb = (usage: string, description: string): Command =>
    lab
      .command(usage)
      .description(description)
      .option("--data <dir>", "the lab's folder (default: ~/.local/state/p4fleet/lab)");

  withChoiceFlags(verb("up", "start a lab in the background, and wait until it is ready"))
    .argument("[exercise]", "a P4 tutorials or p4-utils folder or file, to start with its programs and entries")
    .option("--shared", "link an exercise's programs into Shared targets, so that other NFs can join them")
    .option("--run-commands", "run an exercise's shell commands on its hosts, as root")
    .option("--topology <file>", "its switches, hosts and links (default: three switches in a triangle, h1 and h2)")
    .addOption(
      new Option("--switch <kind>", "the switch (default: bmv2 if it is on PATH)").choices(["bmv2", "embedded"]),
    )
    .addOption(
      new Option("--switch-log <level>", "keep the switches' own logs: info has a program's log_msg lines").choices([
        "info",
        "debug",
        "trace",
      ]),
    )
    .addOption(timeoutFlag(120))
    .action(up);
  verb("down", "stop the lab, and remove all of it but its logs").action(down);
  verb("status", "list the lab's processes, hosts and links").addOption(outputFlag("json")).action(status);
  verb("exec <host> <command...>", "run a command on one of the lab's hosts").passThroughOptions().action(exec);
  verb("cut <a> <b>", "make the links between two nodes drop everything").action(onLinks(cutLink, "cut"));
  verb("restore <a> <b>", "mend the links between two nodes").action(onLinks(connectLink, "restored"));
  verb(
    "kill <part>",
    "kill a switch (s1), an agent (agent/s1), a forwarder (port-forward/s1) or the controller",
  ).action(kill);
  verb("restart <part>", "start a part again, killing it first if it runs").addOption(timeoutFlag(60)).action(restart);
}

function folderOf({ data }: Flags): string {
  requireRoot();
  return data === undefined ? defaultLabFolder() : resolve(data);
}

/** Runs a change to a lab that is up, with no other change beside it. */
function changing(flags: Flags, change: (lab: Lab) => Promise<void>): Promise<void> {
  const { folder } = requireLab(folderOf(flags));
  return exclusively(folder, async () => {
    const lab = requireLab(folder);
    await requireOutside(lab);
    await change(lab);
  });
}

async function up(exercise: string | undefined, flags: UpFlags, command: Command): Promise<void> {
  if (exercise && flags.topology) command.error("error: give an exercise or --topology, not both");
  // These modules are loaded here because only `up` needs them, and `exec` should start quickly.
  const { planLab } = await import("../import/lab-plan.ts");
  const { DEFAULT_TOPOLOGY } = await import("../lab/topology-file.ts");
  const { bringUp } = await import("../lab/up.ts");
  const source = exercise ?? flags.topology ?? DEFAULT_TOPOLOGY;
  const plan = await planLab(source, { ...flags, ...choicesOf(flags), note: console.error });
  const stopping = new AbortController();
  setTimeout(() => stopping.abort(new DOMException("timed out", "TimeoutError")), flags.timeout).unref();
  void interrupted().then(() => stopping.abort());
  const lab = await bringUp({
    ...plan,
    folder: folderOf(flags),
    switchKind: flags.switch,
    switchLogLevel: flags.switchLog,
    signal: stopping.signal,
    note: console.error,
  });
  console.log(formatWelcome(lab, source === DEFAULT_TOPOLOGY, plan.populate !== undefined));
}

async function down(flags: Flags): Promise<void> {
  const folder = folderOf(flags);
  if ((readLab(folder)?.phase ?? "down") === "down") return console.log(`No lab is up in ${folder}.`);
  await changing(flags, takeDown);
  console.log("The lab is down.");
}

async function status(flags: Flags & { output?: "json" }): Promise<void> {
  const lab = requireLab(folderOf(flags));
  await requireOutside(lab);
  const found = await statusOf(lab);
  console.log(flags.output ? JSON.stringify(found, undefined, 2) : formatStatus(lab, found));
  if (!found.whole) process.exitCode = EXIT.refused;
}

async function exec(host: string, words: string[], flags: Flags, command: Command): Promise<void> {
  const [program = "", ...args] = words[0] === "--" ? words.slice(1) : words;
  if (/^(-|$)/.test(program)) command.error("error: write lab exec [--data DIR] HOST COMMAND...");
  process.exitCode = await execOnHost(requireLab(folderOf(flags)), host, [program, ...args]);
}

function onLinks(change: typeof cutLink | typeof connectLink, outcome: string) {
  return (a: string, b: string, flags: Flags): Promise<void> =>
    changing(flags, async (lab) => {
      for (const link of findLinks(lab.topology, a, b)) {
        await change(lab, link);
        console.log(`${formatEnd(link.a)} to ${formatEnd(link.b)} ${outcome}`);
      }
    });
}

function kill(name: string, flags: Flags): Promise<void> {
  return changing(flags, async (lab) => {
    const part = findPart(lab, name);
    await killRecorded(part);
    console.log(`${part.name} killed`);
  });
}

function restart(name: string, flags: Flags & { timeout: number }): Promise<void> {
  return changing(flags, async (lab) => {
    const part = findPart(lab, name);
    await killRecorded(part);
    await startParts([part], AbortSignal.timeout(flags.timeout));
    console.log(`${part.name} started`);
  });
}

/** Runs a command on a host, on this terminal, and gives the status that a shell would. */
async function execOnHost(lab: Lab, host: string, command: readonly string[]): Promise<number> {
  const hosts = lab.topology.hosts.map(({ name }) => name);
  if (!hosts.includes(host)) {
    throw new FleetError("not_found", `the lab has no host called ${host}; ${suggest(host, hosts)}`);
  }
  const child = spawn("ip", ["netns", "exec", namespaceOf(lab, host), ...command], {
    env: toolEnvironment(),
    stdio: "inherit",
  });
  // The command decides what a signal means: ping prints its summary, and a shell carries on.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, () => child.kill(signal));
  await once(child, "exit");
  return child.exitCode ?? 128 + (child.signalCode ? constants.signals[child.signalCode] : 0);
}
