import { basename } from "node:path";
import { invalid } from "../../base/fleet-error.ts";
import { readRuntimeFile } from "../../input/runtime-file.ts";
import { readText, STDIN } from "../../input/source.ts";
import { readCommands } from "./commands/read-commands.ts";
import { configManifest } from "./config-manifest.ts";
import { type Importer, type Input, p4infoOf, UNNAMED } from "./importer.ts";

/* One switch's entries, with no topology around them, become one NetworkFunctionConfig. */

export const runtimeJson: Importer = {
  description: "a runtime JSON file",
  recognizes: (text) => /"(table_entries|multicast_group_entries|clone_session_entries)"\s*:/.test(text),
  async convert(input) {
    const p4File = input.programs.get(UNNAMED);
    const p4info = p4File === undefined ? undefined : await p4infoOf({ p4File, where: "--program" }, input.files);
    const skipped: string[] = [];
    const entries = readRuntimeFile(input.bytes, input.file, skipped);
    return { manifests: [configManifest(nameOf(input), entries, input.file, p4info)], skipped, warnings: [] };
  },
};

export const commandFile: Importer = {
  description: "a simple_switch_CLI command file",
  recognizes: (text) => /^[ \t]*(table|mc|meter|mirroring|act_prof|register|set_queue)_\w+[ \t]+\w/m.test(text),
  async convert(input) {
    const p4File = input.programs.get(UNNAMED);
    if (p4File === undefined) {
      throw invalid(`${input.file} gives values by position, which only its program explains; name it with --program`);
    }
    const p4info = await p4infoOf({ p4File, where: "--program" }, input.files);
    const { skipped, warnings, ...entries } = readCommands(readText(input.bytes, input.file), input.file, p4info);
    return { manifests: [configManifest(nameOf(input), entries, input.file, p4info)], skipped, warnings };
  },
};

/** s1-commands.txt and s1-runtime.json are both about s1. */
function nameOf({ source }: Input): string {
  const stem = source === STDIN ? "" : basename(source).replace(/([-_](commands|runtime))?\.\w+$/, "");
  return stem.replace(/[^\w.-]/g, "-").replace(/^[.-]+/, "") || "imported";
}
