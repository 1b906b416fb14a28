import { type Command, Option } from "commander";
import { invalid } from "../../base/fleet-error.ts";
import { connect } from "../../client/rpc.ts";
import { waitUntilInEffect } from "../../client/waiting.ts";
import type { EditOf } from "../../resources/edit.ts";
import { findKind } from "../../resources/kinds.ts";
import { sendEdit } from "../edit.ts";
import { asFlag, type ClientFlags, namespaceOf, timeoutFlag, withClientFlags } from "../flags.ts";

type Values = Record<string, string | number>;

interface Flags extends ClientFlags {
  match: Values;
  priority?: number;
  wait?: true;
  timeout: number;
}

const MAX_PRIORITY = 0x7fffffff;

export function define(command: Command): void {
  command.description("add one entry to a config or delete one, whatever else is changing the config");
  withClientFlags(command).enablePositionalOptions();

  withKeyFlags(command.command("add"))
    .description("add an entry to a table of a config")
    .requiredOption("--action <name>", "its action")
    .addOption(new Option("--param <name=value...>", "the action's parameters").argParser(asFlag(withValue)))
    .addHelpText(
      "after",
      "\nExample:\n  p4fleet entry add fw-rules acl --match dstAddr=10.0.0.0/8 dstPort=22 --priority 10 --action deny",
    )
    .action((config: string, table: string, _own: unknown, verb: Command) => {
      const flags = verb.optsWithGlobals<Flags & { action: string; param?: Values }>();
      const { match, priority, action: name, param: parameters } = flags;
      const entry = { match, priority, action: parameters ? { name, parameters } : name };
      return send(config, { verb: "addEntry", table, entry }, flags, "entry added");
    });

  withKeyFlags(command.command("delete"))
    .description("delete the entry with this match and priority from a table of a config")
    .addHelpText(
      "after",
      "\nExample:\n  p4fleet entry delete fw-rules acl --match dstAddr=10.0.0.0/8 dstPort=22 --priority 10",
    )
    .action((config: string, table: string, _own: unknown, verb: Command) => {
      const flags = verb.optsWithGlobals<Flags>();
      const { match, priority } = flags;
      return send(config, { verb: "deleteEntry", table, entry: { match, priority } }, flags, "entry deleted");
    });
}

function withKeyFlags(command: Command): Command {
  return withClientFlags(command)
    .argument("<config>", "the name of a NetworkFunctionConfig")
    .argument("<table>", "one of its program's tables")
    .addOption(
      new Option("--match <field=value...>", "its key, with values as in a config; FIELD=* matches anything")
        .argParser(asFlag(withValue))
        .makeOptionMandatory(),
    )
    .option(
      "--priority <n>",
      "in a table with a ternary, range or optional field; the highest wins",
      asFlag(parsePriority),
    )
    .option("--wait", "return when the switches hold the change")
    .addOption(timeoutFlag());
}

/** As in YAML, a short decimal becomes a number, and what is in quotes stays text. */
function withValue(word: string, earlier: Values = {}): Values {
  const [, name, value] = /^([^=]+)=(.+)$/s.exec(word) ?? [];
  if (name === undefined || value === undefined) throw invalid("write NAME=VALUE, such as dstPort=22");
  if (Object.hasOwn(earlier, name)) throw invalid(`${name} is given twice; keep one`);
  const text = /^(["'])(.*)\1$/s.exec(value)?.[2] ?? value;
  return { ...earlier, [name]: /^(0|[1-9]\d{0,14})$/.test(value) ? Number(value) : text };
}

function parsePriority(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= MAX_PRIORITY) return Number(text);
  throw invalid(`write a whole number up to ${MAX_PRIORITY}`);
}

async function send(
  config: string,
  edit: EditOf<"addEntry" | "deleteEntry">,
  flags: Flags,
  done: string,
): Promise<void> {
  const [name = "", kind = "config"] = config.split(/\/(.*)/s, 2).reverse();
  const namespace = namespaceOf(flags);
  const references = [{ kind: findKind(kind), name, namespace }];
  const client = connect(flags);
  await sendEdit(client, references, edit, { done, unchanged: "unchanged" });
  if (flags.wait) await waitUntilInEffect(client, references, flags.timeout);
}
