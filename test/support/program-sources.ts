import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { packagePath } from "../../base/package-path.ts";
import { compileP4 } from "../../p4/compile.ts";
import { digestOf } from "../../p4/program.ts";

/** Every P4 program of ours, with the files that are compiled from it. */
export function programSources() {
  return ["p4/programs", "test/programs", "examples/tutorial", "examples/learning-switch"]
    .filter((folder) => existsSync(packagePath(folder)))
    .flatMap((folder) =>
      readdirSync(packagePath(folder))
        .filter((file) => file.endsWith(".p4"))
        .map((file) => {
          const name = file.slice(0, -".p4".length);
          const output = (suffix) => packagePath(folder, "compiled", name + suffix);
          return {
            name,
            folder,
            source: packagePath(folder, file),
            json: output(".json"),
            p4info: output(".p4info.txtpb"),
            stamp: output(".stamp"),
          };
        }),
    );
}

function withIncludes(file) {
  const text = readFileSync(file, "utf8");
  const included = [...text.matchAll(/^#include "(.+)"/gm)].map(([, path]) => withIncludes(join(dirname(file), path)));
  return [text, ...included].join("\n");
}

/** Ties compiled files to their source, so that a machine without p4c can tell when they are stale. */
export function stampOf({ source, json, p4info }) {
  return `${digestOf([withIncludes(source), readFileSync(json), readFileSync(p4info)].join("\n"))}\n`;
}

/** p4c's output without its source locations, which name the folders of the machine that ran it. */
export async function compileForCommit({ source }) {
  const { json, p4info } = await compileP4(source);
  const program = JSON.parse(json.toString(), (key, value) => (key === "source_info" ? undefined : value));
  return { json: `${JSON.stringify(program)}\n`, p4info: p4info.toString() };
}
