import { Argument, type Command } from "commander";
import type { FleetClient } from "../../client/rpc.ts";
import type { Deployment } from "../../resources/deployment.ts";
import type { AnyResource, KindName } from "../../resources/kinds.ts";
import type { NetworkFunction } from "../../resources/network-function.ts";

/** The commands to complete. They are passed in, because this command is one of them. */
export interface Commands {
  readonly names: readonly string[];
  createProgram(name: string): Promise<Command>;
}

/** Each script passes the words so far to `p4fleet completion words`, and falls back to file names. */
const SCRIPTS = {
  bash: `_p4fleet() { mapfile -t COMPREPLY < <(p4fleet completion words -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null); }
complete -o default -F _p4fleet p4fleet`,
  zsh: `_p4fleet() {
  local -a found=(\${(f)"$(p4fleet completion words -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
compdef _p4fleet p4fleet`,
  fish: `complete -c p4fleet -a '(p4fleet completion words -- (commandline -opc)[2..] (commandline -ct | string collect -a) 2>/dev/null)'`,
};

export function define(command: Command, commands: Commands): void {
  command
    .description("print a script that completes commands, flags, kinds and names")
    .addArgument(new Argument("<shell>").choices(Object.keys(SCRIPTS)))
    .addHelpText("after", "\nExample:\n  source <(p4fleet completion bash)")
    .action((shell: keyof typeof SCRIPTS) => console.log(SCRIPTS[shell]));
  command
    .command("words", { hidden: true })
    .argument("[words...]")
    .action(async (words: string[]) => {
      for (const word of await complete(words, commands)) console.log(word);
    });
}

/** A controller that is slow or away must not hold up a shell. */
const TIMEOUT_MS = 1000;

/** Arguments that name resources of one kind, by what their command calls them. */
const NAMING: Record<string, KindName> = { target: "P4Target", nf: "NetworkFunction", name: "NetworkFunction" };

/** What the last of the words could become. With nothing to offer, the shell completes file names. */
export async function complete(words: readonly string[], commands: Commands): Promise<string[]> {
  const [typed, last = ""] = [words.slice(0, -1), words.at(-1)];
  // Bash makes a word of the colon in NAME:PORT, and replaces only what follows it.
  const colonAt = words.lastIndexOf(":");
  if (colonAt > 0 && colonAt >= words.length - 2) {
    const whole = await complete([...words.slice(0, colonAt - 1), words.slice(colonAt - 1).join("")], commands);
    return whole.map((word) => word.slice(word.indexOf(":") + 1));
  }
  return (await candidates(typed, last, commands)).filter((word) => word.startsWith(last)).sort();
}

async function candidates(typed: readonly string[], last: string, commands: Commands): Promise<readonly string[]> {
  if (typed.length === 0) return commands.names;
  let command: Command = await commands.createProgram(typed[0] ?? "");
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
  if (command.name() === "registers") return registerWords(operands, last, values).catch(() => []);
  if (argument.name() === "nf" && operands.length === 0) return functionNames(last, values).catch(() => []);
  if (argument.name() === "port" && operands.length === 0) return portNames(values).catch(() => []);
  const kind = argument.name() === "kind" ? operands[0] : argument.variadic ? NAMING[argument.name()] : undefined;
  if (kind) return liveNames(kind, values).catch(() => []);
  if (argument.name() !== "kind") return [];
  const { KIND_NAMES, KINDS } = await import("../../resources/kinds.ts");
  return [...new Set(KIND_NAMES.flatMap((each) => [each.toLowerCase(), ...KINDS[each].aliases.slice(0, 1)]))];
}

/** The NFs, or the Deployments after `deploy/`. */
async function functionNames(last: string, values: Record<string, string>): Promise<string[]> {
  const [, kind] = /^(\w+)\//.exec(last) ?? [];
  return kind ? (await liveNames(kind, values)).map((name) => `${kind}/${name}`) : liveNames("NetworkFunction", values);
}

/** The Endpoints, and each NAME:PORT of the NFs and Deployments. */
async function portNames(values: Record<string, string>): Promise<string[]> {
  const [endpoints, nfs, deployments] = await Promise.all([
    liveNames("Endpoint", values),
    live<NetworkFunction>("NetworkFunction", values),
    live<Deployment>("NetworkFunctionDeployment", values),
  ]);
  const portsOf = (name: string, { ports }: NetworkFunction["spec"]): string[] =>
    Object.keys(ports).map((port) => `${name}:${port}`);
  return [
    ...endpoints,
    ...nfs.flatMap(({ metadata, spec }) => portsOf(metadata.name, spec)),
    ...deployments.flatMap(({ metadata, spec }) => portsOf(metadata.name, spec.template.spec)),
  ];
}

/** An NF, and then one of its registers. */
async function registerWords(
  operands: readonly string[],
  last: string,
  values: Record<string, string>,
): Promise<string[]> {
  const [nf, ...others] = operands;
  if (nf === undefined) return functionNames(last, values);
  if (others.length > 0) return [];
  const [{ client, namespace }, { selectionOf }] = await Promise.all([
    reach(values),
    import("../../client/registers.ts"),
  ]);
  const selection = selectionOf(nf, namespace);
  const { labels } = await client.readRegisters({ selection, labelsOnly: true }, { timeoutMs: TIMEOUT_MS });
  return labels.map(({ alias }) => alias);
}

async function liveNames(kind: string, values: Record<string, string>): Promise<string[]> {
  return (await live<AnyResource>(kind, values)).map(({ metadata }) => metadata.name);
}

async function live<Resource>(kind: string, values: Record<string, string>): Promise<Resource[]> {
  const { client, namespace } = await reach(values);
  const { resources } = await client.list({ reference: { kind, namespace } }, { timeoutMs: TIMEOUT_MS });
  return resources.map((text) => JSON.parse(text));
}

/** The controller and the namespace that the flags typed so far stand for. */
async function reach({
  config,
  namespace,
}: Record<string, string>): Promise<{ client: FleetClient; namespace: string }> {
  const [{ connect }, { tenantNamespace }] = await Promise.all([
    import("../../client/rpc.ts"),
    import("../../client/find-access.ts"),
  ]);
  return { client: connect({ config }), namespace: namespace ?? tenantNamespace(config) ?? "default" };
}
