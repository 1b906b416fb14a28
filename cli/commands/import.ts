import { type Command, Option } from "commander";
import { invalid } from "../../base/fleet-error.ts";
import { API_VERSION } from "../../resources/resource.ts";
import { outputFlag } from "../flags.ts";
import { type ChoiceFlags, choicesOf, withChoiceFlags } from "../import/flags.ts";
import { importFile, notesOf, openFile } from "../import/import-file.ts";
import type { ImportedLab } from "../import/importer.ts";
import { IMPORTERS } from "../import/importers.ts";
import { formatData } from "../print/data.ts";

interface Flags extends ChoiceFlags {
  filename?: string;
  paramFile?: string;
  format?: string;
  output?: "yaml" | "json";
}

const FORMATS = new Intl.ListFormat("en", { type: "disjunction" }).format(
  Object.values(IMPORTERS).map(({ description }) => description),
);

const HELP = `
It reads ${FORMATS}.

Examples:
  p4fleet import tutorials/exercises/basic --solution > basic.yaml
  p4fleet import s1-commands.txt --program router.p4 | p4fleet apply -f -
  p4fleet import vnfd.yaml -p parameters.yaml | p4fleet apply -f -`;

export function define(command: Command): void {
  withChoiceFlags(command)
    .description("print the manifests for another tool's files, and list what has no counterpart")
    .argument("[file]", "a file, an exercise's folder, a URL, or - for standard input")
    .option("-f, --filename <file>", "the same, as a flag")
    .option("-p, --param-file <file>", "values for a TOSCA template's inputs")
    .addOption(new Option("--format <name>", "default: by the content").choices(Object.keys(IMPORTERS)))
    .addOption(outputFlag("yaml", "json"))
    .addHelpText("after", HELP)
    .action((file: string | undefined, flags: Flags) => {
      const source = file ?? flags.filename;
      if (source === undefined || (file && flags.filename)) return command.error("error: give one file to import");
      return convert(source, flags);
    });
}

async function convert(source: string, flags: Flags): Promise<void> {
  const opened = await openFile(source);
  const imported = await importFile(opened, { ...flags, ...choicesOf(flags) });
  if (!imported) throw invalid(`${opened.file} is not ${FORMATS}; if it holds manifests, use p4fleet apply`);
  for (const line of notesOf(imported)) console.error(line);
  const items = imported.manifests.map(({ value }) => value);
  if (flags.output === "json") return console.log(formatData({ apiVersion: API_VERSION, kind: "List", items }, "json"));
  if (imported.lab) console.log(agentsOf(imported.lab));
  console.log(items.map((item) => formatData(item, "yaml")).join("\n---\n"));
}

/** Neither tool's files list addresses or device ids, and a wrong id fails in obscure ways. */
function agentsOf({ addresses }: ImportedLab): string {
  return [
    "# To take over the switches of the network that its own tool has started:",
    ...addresses.map(
      ({ name, grpcPort, deviceId }) =>
        `#   p4fleet agent --name ${name} --switch 127.0.0.1:${grpcPort} --device-id ${deviceId} --mode dedicated --overwrite`,
    ),
  ].join("\n");
}
