import type { Command } from "commander";
import { connect } from "../../client/rpc.ts";
import { type ClientFlags, outputFlag, withClientFlags } from "../flags.ts";
import { inspectOne } from "../inspect.ts";
import { formatData } from "../print/data.ts";
import { formatCounters } from "../print/live.ts";
import { queryForOne } from "../queries.ts";

export function define(command: Command): void {
  withClientFlags(command)
    .description("read the counters of an NF, a FlowRule, a Link or a target from the switches")
    .argument("<name...>", "an NF's NAME, deploy/NAME for a Deployment's one replica, or KIND/NAME")
    .addOption(outputFlag("json", "yaml"))
    .addHelpText("after", "\nExamples:\n  p4fleet counters fw\n  p4fleet counters flowrule/web -o json")
    .action(async (words: string[], flags: ClientFlags & { output?: "json" | "yaml" }) => {
      const live = await inspectOne(connect(flags), queryForOne(words, flags), false);
      console.log(flags.output ? formatData(live, flags.output) : formatCounters(live));
    });
}
