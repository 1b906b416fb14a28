import { readFileSync } from "node:fs";
import { Command } from "commander";
import { packagePath } from "../base/package-path.ts";
import { redact } from "../base/redact.ts";

import type { Commands } from "./commands/completion.ts";

type Define = (command: Command, commands: Commands) => void;

/** A command's code is loaded only when it is wanted, which keeps the others quick to start. */
const COMMANDS: Record<string, () => Promise<{ define: Define }>> = {
  demo: () => import("./commands/demo.ts"),
  lab: () => import("./commands/lab.ts"),
  apply: () => import("./commands/apply.ts"),
  plan: () => import("./commands/plan.ts"),
  get: () => import("./commands/get.ts"),
  describe: () => import("./commands/describe.ts"),
  delete: () => import("./commands/delete.ts"),
  wait: () => import("./commands/wait.ts"),
  scale: () => import("./commands/scale.ts"),
  rollout: () => import("./commands/rollout.ts"),
  cordon: () => import("./commands/cordon.ts"),
  uncordon: () => import("./commands/cordon.ts"),
  drain: () => import("./commands/drain.ts"),
  rebalance: () => import("./commands/rebalance.ts"),
  taint: () => import("./commands/taint.ts"),
  label: () => import("./commands/label.ts"),
  import: () => import("./commands/import.ts"),
  events: () => import("./commands/events.ts"),
  entry: () => import("./commands/entry.ts"),
  entries: () => import("./commands/entries.ts"),
  counters: () => import("./commands/counters.ts"),
  registers: () => import("./commands/registers.ts"),
  "port-forward": () => import("./commands/port-forward.ts"),
  capture: () => import("./commands/capture.ts"),
  top: () => import("./commands/top.ts"),
  trace: () => import("./commands/trace.ts"),
  dashboard: () => import("./commands/dashboard.ts"),
  token: () => import("./commands/token.ts"),
  backup: () => import("./commands/backup.ts"),
  restore: () => import("./commands/restore.ts"),
  schema: () => import("./commands/schema.ts"),
  completion: () => import("./commands/completion.ts"),
  controller: () => import("./commands/controller.ts"),
  agent: () => import("./commands/agent.ts"),
  switch: async () => ({ define: defineSwitch }),
};

/** `switch` takes simple_switch_grpc's flags, `--` included, so it parses them itself. */
function defineSwitch(command: Command): void {
  command
    .description("run the embedded switch, with the flags of simple_switch_grpc")
    .helpOption(false)
    .allowUnknownOption()
    .allowExcessArguments()
    .action(async () => {
      const { runSwitch } = await import("./commands/switch.ts");
      await runSwitch(process.argv.slice(process.argv.indexOf("switch", 2) + 1));
    });
}

export const COMMAND_NAMES = Object.keys(COMMANDS);

/** The `p4fleet` command with one subcommand, or with all of them if `name` is none. */
export async function createProgram(name: string): Promise<Command> {
  const { description, version } = JSON.parse(readFileSync(packagePath("package.json"), "utf8"));
  const program = new Command("p4fleet")
    .description(description)
    .version(version)
    .exitOverride()
    .configureOutput({ outputError: (text, write) => write(redact(text)) })
    .enablePositionalOptions();
  for (const each of COMMAND_NAMES.includes(name) ? [name] : COMMAND_NAMES) {
    (await COMMANDS[each]?.())?.define(program.command(each), { names: COMMAND_NAMES, createProgram });
  }
  return program;
}
