import type { Command } from "commander";
import { connect } from "../../client/rpc.ts";
import { chosenTargets, type EditFlags, sendEdit, withEditFlags } from "../edit.ts";

/** Defines `cordon` or `uncordon`, whichever the command is called. */
export function define(command: Command): void {
  const unschedulable = command.name() === "cordon";
  const done = `${command.name()}ed`;
  withEditFlags(command)
    .description(unschedulable ? "keep new NFs off targets" : "let targets take new NFs again, and call off a drain")
    .argument("[target...]", "the targets' names")
    .addHelpText("after", `\nExample:\n  p4fleet ${command.name()} s1`)
    .action(async (words: string[], flags: EditFlags) => {
      const client = connect(flags);
      const targets = await chosenTargets(client, words, flags);
      await sendEdit(client, targets, { verb: "cordon", unschedulable }, { done, unchanged: `already ${done}` });
    });
}
