import type { Command } from "commander";
import { invalid } from "../../base/fleet-error.ts";
import { suggest } from "../../base/suggest.ts";
import { connect } from "../../client/rpc.ts";
import type { EditOf } from "../../resources/edit.ts";
import { taintEffect } from "../../resources/p4-target.ts";
import { chosenTargets, type EditFlags, sendEdit, withEditFlags } from "../edit.ts";

interface Flags extends EditFlags {
  overwrite?: true;
}

const isTaint = (word: string): boolean => /[=:]|-$/.test(word);

export function define(command: Command): void {
  withEditFlags(command)
    .description("add taints to targets, or remove them")
    .argument("<target...>", "the targets' names, then KEY[=VALUE]:EFFECT to add, or KEY[:EFFECT]- to remove")
    .option("--overwrite", "allow a taint's value to change")
    .addHelpText("after", "\nExamples:\n  p4fleet taint s1 lab=ml:NoSchedule\n  p4fleet taint s1 lab-")
    .action(async (words: string[], flags: Flags) => {
      if (!words.some(isTaint)) command.error("error: give a taint as KEY[=VALUE]:EFFECT, or KEY- to remove one");
      const edit = parseTaints(words.filter(isTaint), flags.overwrite ?? false);
      const client = connect(flags);
      const targets = await chosenTargets(
        client,
        words.filter((word) => !isTaint(word)),
        flags,
      );
      await sendEdit(client, targets, edit, {
        done: edit.add.length > 0 ? "tainted" : "untainted",
        unchanged: "unchanged",
      });
    });
}

function parseTaints(words: readonly string[], overwrite: boolean): EditOf<"taint"> {
  const edit: EditOf<"taint"> = { verb: "taint", add: [], remove: [], overwrite };
  for (const word of words) {
    const [, key, value, written, minus] = /^([^=:]+?)(?:=([^:]*?))?(?::(\w+))?(-)?$/.exec(word) ?? [];
    const effect = taintEffect.options.find((each) => each.toLowerCase() === written?.toLowerCase());
    if (written && !effect) throw invalid(`${written} is not an effect; ${suggest(written, taintEffect.options)}`);
    if (key && minus) edit.remove.push({ key, effect });
    else if (key && effect) edit.add.push({ key, value: value || undefined, effect });
    else throw invalid(`${word} is not a taint; write one like lab=ml:NoSchedule`);
  }
  return edit;
}
