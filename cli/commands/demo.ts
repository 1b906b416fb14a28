import { type Command, Option } from "commander";
import type { SwitchKind } from "../../bmv2/lab/local-switch.ts";

export function define(command: Command): void {
  const kind = new Option("--switch <kind>", "which switch to run (default: bmv2 if it is on PATH)");
  command
    .description("run a controller and three switches without root, and send packets through a chain of two NFs")
    .addOption(kind.choices(["embedded", "bmv2"]))
    .action(async (flags: { switch?: SwitchKind }) => {
      const { runDemo } = await import("../demo/run-demo.ts");
      await runDemo(flags.switch);
    });
}
