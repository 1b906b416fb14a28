import type { Command } from "commander";

export function define(command: Command): void {
  command.description("run a small fleet in this process, and send packets through a chain");
}
