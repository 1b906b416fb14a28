#!/usr/bin/env node
import { CommanderError } from "commander";
import { FleetError, Unfinished } from "../base/fleet-error.ts";
import { redact } from "../base/redact.ts";
import { guardOutput } from "../base/terminal.ts";
import { EXIT } from "./exit.ts";
import { createProgram } from "./program.ts";

/** As with kubectl, `--config` and `--namespace` may come before the verb. */
function withVerbFirst(args: string[]): string[] {
  let at = 0;
  // The value is the next argument, unless it is attached, as in `--config=FILE` or `-nblue`.
  while (/^((--config|--namespace)(=|$)|-n)/.test(args[at] ?? "")) at += /=|^-n./.test(args[at] ?? "") ? 1 : 2;
  return [...args.slice(at, at + 1), ...args.slice(0, at), ...args.slice(at + 1)];
}

guardOutput();

// A reader that has had enough, such as `head`, is no error.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code === "EPIPE") process.exit();
  console.error(`error: cannot write to standard output (${error.message}); check where it leads, and the room there`);
  process.exit(EXIT.refused);
});

try {
  const args = withVerbFirst(process.argv.slice(2));
  await (await createProgram(args[0] ?? "")).parseAsync(args, { from: "user" });
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : EXIT.usage;
  } else if (error instanceof FleetError || error instanceof Unfinished) {
    console.error(`error: ${redact(error.message)}`);
    process.exitCode = error instanceof Unfinished ? EXIT.pending : EXIT.refused;
  } else {
    throw error;
  }
}
