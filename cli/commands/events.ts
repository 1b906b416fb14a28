import type { Command } from "commander";
import { type GetFlags, get, withGetFlags } from "./get.ts";

export function define(command: Command): void {
  withGetFlags(command)
    .description("list what has happened in the last hour")
    .action((flags: GetFlags) => get(["Event"], flags));
}
