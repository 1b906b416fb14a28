import { readFileSync } from "node:fs";
import { join } from "node:path";
import { packagePath } from "../../base/package-path.ts";
import { ProgramFiles } from "../../input/program-files.ts";
import { unpackProgram } from "../../p4/program.ts";
import { scratchFolder } from "./scratch.ts";

export const TNA_P4INFO = readFileSync(packagePath("test/support/tna.p4info.txtpb"), "utf8");

/** The files of `router.tofino/`, laid out as by bf-p4c, with `outputDir` as its -o. The binaries are stand-ins. */
export function buildFiles({ pipes = ["pipe"], chip = "tofino", outputDir = "build/router.tofino" } = {}) {
  const p4_pipelines = pipes.map((pipe, at) => ({
    p4_pipeline_name: pipe,
    context: `${outputDir}/${pipe}/context.json`,
    config: `${outputDir}/${pipe}/${chip}.bin`,
    pipe_scope: [0, 1, 2, 3].filter((each) => each % pipes.length === at),
    path: outputDir,
  }));
  const program = { "program-name": "router", "bfrt-config": `${outputDir}/bfrt.json`, p4_pipelines };
  const conf = { chip_list: [{ chip_family: chip }], p4_devices: [{ "device-id": 0, p4_programs: [program] }] };
  const files = [
    ["router.conf", JSON.stringify(conf, null, 4)],
    ["bfrt.json", '{"tables":[]}'],
    ["p4info.txt", TNA_P4INFO],
    ...pipes.flatMap((pipe) => [
      [`${pipe}/context.json`, `{"of":"${pipe}"}`],
      [`${pipe}/${chip}.bin`, Buffer.from(`\xfe\0${pipe}`, "latin1")],
    ]),
  ];
  return Object.fromEntries(files.map(([name, content]) => [`router.tofino/${name}`, content]));
}

/** The program that `p4File` names among these files. */
export async function loadBuild(files = buildFiles(), p4File = "router.tofino", p4Info?: string) {
  const loaded = await new ProgramFiles().load(join(scratchFolder(files), "main.yaml"), p4File, p4Info);
  return { ...loaded, ...unpackProgram(loaded.packed) };
}

export const forward = (port: number) => ({ name: "forward", parameters: { port, dmac: "00:00:00:00:00:01" } });
