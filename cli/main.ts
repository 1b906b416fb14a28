#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { Command, CommanderError } from "commander";
import { FleetError } from "../p4/fleet-error.ts";
import { packagePath } from "../p4/package-path.ts";
import { EXIT, Unfinished } from "./exit.ts";

type Define = (command: Command) => void;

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
  taint: () => import("./commands/taint.ts"),
  label: () => import("./commands/label.ts"),
  import: () => import("./commands/import.ts"),
  events: () => import("./commands/events.ts"),
  entries: () => import("./commands/entries.ts"),
  counters: () => import("./commands/counters.ts"),
  dashboard: () => import("./commands/dashboard.ts"),
  token: () => import("./commands/token.ts"),
  backup: () => import("./commands/backup.ts"),
  restore: () => import("./commands/restore.ts"),
  controller: () => import("./commands/controller.ts"),
  agent: () => import("./commands/agent.ts"),
  switch: async () => ({ define: defineSwitch }),
};

/** It takes simple_switch_grpc's flags, `--` included, so it parses them itself. */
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

async function main(args: string[]): Promise<void> {
  const { description, version } = JSON.parse(readFileSync(packagePath("package.json"), "utf8"));
  const program = new Command("p4fleet")
    .description(description)
    .version(version)
    .exitOverride()
    .enablePositionalOptions();
  const [name = "", ...rest] = withVerbFirst(args);
  for (const each of Object.hasOwn(COMMANDS, name) ? [name] : Object.keys(COMMANDS)) {
    (await COMMANDS[each]?.())?.define(program.command(each));
  }
  await program.parseAsync(args.length > 0 ? [name, ...rest] : [], { from: "user" });
}

/** As with kubectl, `--config` and `--namespace` may come before the verb. */
function withVerbFirst(args: string[]): string[] {
  let at = 0;
  while (/^(--config|--namespace|-n)(=|$)/.test(args[at] ?? "")) at += args[at]?.includes("=") ? 1 : 2;
  return [...args.slice(at, at + 1), ...args.slice(0, at), ...args.slice(at + 1)];
}

// A reader that has had enough, such as `head`, is no error.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
  process.exit();
});

try {
  await main(process.argv.slice(2));
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : EXIT.usage;
  } else if (error instanceof FleetError || error instanceof Unfinished) {
    console.error(`error: ${error.message}`);
    process.exitCode = error instanceof Unfinished ? EXIT.pending : EXIT.refused;
  } else {
    throw error;
  }
}
