import type { Command } from "commander";
import type { KindName } from "../resources/kinds.ts";
import { COMMAND_NAMES, createProgram } from "./program.ts";

/** A controller that is slow or away must not hold up a shell. */
const PATIENCE_MS = 1000;

/** Arguments that name resources of one kind, by what their command calls them. */
const NAMING: Record<string, KindName> = { target: "P4Target", nf: "NetworkFunction", name: "NetworkFunction" };

/** What the last of the words could become. With nothing to offer, the shell completes file names. */
export async function complete(words: readonly string[]): Promise<string[]> {
  const [typed, last = ""] = [words.slice(0, -1), words.at(-1)];
  return (await candidates(typed, last)).filter((word) => word.startsWith(last)).sort();
}

async function candidates(typed: readonly string[], last: string): Promise<readonly string[]> {
  if (typed.length === 0) return COMMAND_NAMES;
  let command: Command = await createProgram(typed[0] ?? "");
  const operands: string[] = [];
  const values: Record<string, string> = {};
  for (let at = 0; at < typed.length; at++) {
    const word = typed[at] ?? "";
    const option = command.options.find(({ long, short }) => word === long || word === short);
    const subcommand = command.commands.find((each) => each.name() === word);
    if (option?.required && at === typed.length - 1) return option.argChoices ?? [];
    if (option?.required) values[option.attributeName()] = typed[++at] ?? "";
    else if (subcommand) command = subcommand;
    else if (!word.startsWith("-")) operands.push(word);
  }

  const help = command.createHelp();
  if (last.startsWith("-")) return help.visibleOptions(command).flatMap(({ long }) => long ?? []);
  const [argument] = command.registeredArguments;
  if (!argument) return help.visibleCommands(command).map((each) => each.name());
  if (argument.argChoices) return argument.argChoices;
  const kind = argument.name() === "kind" ? operands[0] : argument.variadic ? NAMING[argument.name()] : undefined;
  if (kind) return liveNames(kind, values).catch(() => []);
  if (argument.name() !== "kind") return [];
  const { KIND_NAMES, KINDS } = await import("../resources/kinds.ts");
  return [...new Set(KIND_NAMES.flatMap((each) => [each.toLowerCase(), ...KINDS[each].aliases.slice(0, 1)]))];
}

async function liveNames(kind: string, { config, namespace }: Record<string, string>): Promise<string[]> {
  const [{ connect }, { homeNamespace }] = await Promise.all([
    import("../client/rpc.ts"),
    import("../client/find-access.ts"),
  ]);
  const reference = { kind, namespace: namespace ?? homeNamespace(config) ?? "default" };
  const { resources } = await connect({ config }).list({ reference }, { timeoutMs: PATIENCE_MS });
  return resources.map((text) => JSON.parse(text).metadata.name);
}
