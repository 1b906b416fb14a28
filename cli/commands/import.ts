import { type Command, Option } from "commander";
import { parseManifest } from "../../controller/resources/manifest.ts";
import { API_VERSION } from "../../controller/resources/resource.ts";
import { decodeText } from "../../p4/decode-text.ts";
import { invalid } from "../../p4/fleet-error.ts";
import { asFlag, outputFlag } from "../flags.ts";
import { IMPORTERS } from "../import/importers.ts";
import { located, readDocuments } from "../input/documents.ts";
import { readSource, STDIN } from "../input/source.ts";
import { formatData } from "../print/data.ts";
import { printable } from "../print/table.ts";

interface Flags {
  filename?: string;
  paramFile?: string;
  program?: ReadonlyMap<string, string>;
  format?: string;
  output?: "yaml" | "json";
}

const FORMATS = Object.values(IMPORTERS)
  .map(({ description }) => description)
  .join(", or ");

export function define(command: Command): void {
  command
    .description(`print the manifests for ${FORMATS}, and list what has no counterpart`)
    .argument("[file]", "a file, a URL, or - for standard input")
    .option("-f, --filename <file>", "the same, as a flag")
    .option("-p, --param-file <file>", "values for the template's inputs")
    .option("--program <name=p4File>", "the P4 program for a VDU or an image; may be repeated", asFlag(addProgram))
    .addOption(new Option("--format <name>", "default: by the content").choices(Object.keys(IMPORTERS)))
    .addOption(outputFlag("yaml", "json"))
    .addHelpText("after", "\nExample:\n  p4fleet import vnfd.yaml -p parameters.yaml | p4fleet apply -f -")
    .action((file: string | undefined, flags: Flags) => {
      const source = file ?? flags.filename;
      if (source === undefined || (file && flags.filename)) return command.error("error: give one file to import");
      return convert(source, flags);
    });
}

function addProgram(text: string, earlier: Flags["program"]): Flags["program"] {
  const [name, p4File] = text.split(/=(.*)/s, 2);
  if (!name || !p4File) throw invalid("write it like VDU1=builtin:firewall");
  return new Map(earlier).set(name, p4File);
}

async function convert(source: string, { paramFile, program = new Map(), format, output }: Flags): Promise<void> {
  const file = source === STDIN ? "standard input" : source;
  const bytes = await readSource(source);
  const importer = format
    ? IMPORTERS[format]
    : Object.values(IMPORTERS).find((each) => each.recognizes(decodeText(bytes)));
  if (!importer) throw invalid(`${file} is not ${FORMATS}; if it holds manifests, use p4fleet apply`);
  const [parameters] = paramFile === undefined ? [] : readDocuments(await readSource(paramFile), paramFile);

  const { manifests, skipped, warnings } = importer.convert({ source, file, bytes, parameters, programs: program });
  for (const manifest of manifests) {
    try {
      parseManifest(manifest.value);
    } catch (error) {
      throw located(error, manifest);
    }
  }
  for (const line of skipped) console.error(`skipped ${printable(line)}`);
  for (const line of warnings) console.error(`warning: ${printable(line)}`);
  const items = manifests.map(({ value }) => value);
  if (output === "json") console.log(formatData({ apiVersion: API_VERSION, kind: "List", items }, output));
  else console.log(items.map((item) => formatData(item, "yaml")).join("\n---\n"));
}
