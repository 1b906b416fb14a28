import type { Command } from "commander";
import { invalid } from "../../base/fleet-error.ts";
import { connect } from "../../client/rpc.ts";
import type { EditOf } from "../../resources/edit.ts";
import { chosen, type EditFlags, sendEdit, withEditFlags } from "../edit.ts";

interface Flags extends EditFlags {
  overwrite?: true;
}

const isLabel = (word: string): boolean => /=|-$/.test(word);

export function define(command: Command): void {
  withEditFlags(command)
    .description("set labels of resources, or remove them")
    .argument("<kind...>", "KIND NAME... or KIND/NAME..., then KEY=VALUE to set, or KEY- to remove")
    .option("--overwrite", "allow a label's value to change")
    .addHelpText("after", "\nExamples:\n  p4fleet label target s1 tier=fast\n  p4fleet label nf/fw tier-")
    .action(async (words: string[], flags: Flags) => {
      if (words.every(isLabel) || !words.some(isLabel)) {
        command.error("error: name the resources, and then give a label as KEY=VALUE, or KEY- to remove one");
      }
      const edit = parseLabels(words.filter(isLabel), flags.overwrite ?? false);
      const client = connect(flags);
      const references = await chosen(
        client,
        words.filter((word) => !isLabel(word)),
        flags,
      );
      const done = Object.keys(edit.set).length > 0 ? "labeled" : "unlabeled";
      await sendEdit(client, references, edit, { done, unchanged: "not labeled" });
    });
}

function parseLabels(words: readonly string[], overwrite: boolean): EditOf<"label"> {
  const parsed = words.map((word) => {
    const [, key, value] = /^([\w./-]+)(?:=(.*)|-)$/s.exec(word) ?? [];
    if (key) return { key, value };
    throw invalid(`${word} is not a label; write one like tier=fast, with a key of letters, digits, _, ., / and -`);
  });
  const set = Object.fromEntries(parsed.flatMap(({ key, value }) => (value === undefined ? [] : [[key, value]])));
  const remove = parsed.flatMap(({ key, value }) => (value === undefined ? [key] : []));
  const both = remove.find((key) => Object.hasOwn(set, key));
  if (both) throw invalid(`${both} is both set and removed; keep one`);
  return { verb: "label", set, remove, overwrite };
}
